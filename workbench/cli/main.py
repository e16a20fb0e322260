"""The entry point: parse, dispatch, and turn any failure into one line."""

import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from db.store import StorageError
from jobs import __version__
from jobs.errors import UsageError, cause
from jobs.runtime.secrets import redact
from workbench.cli import (
    control,
    figures,
    files,
    machine,
    probe,
    queueing,
    results,
    review,
    sharing,
)
from workbench.cli.output import note
from workbench.cli.parser import Arguments, Parser


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(redact(record.getMessage()))


def _home_option(parser: Parser) -> Parser:
    parser.add_argument("--home", metavar="DIR", help="the workspace (or set WORKBENCH_HOME)")
    return parser


def build_parser() -> Parser:
    about = "Queue, watch and export experiments on language models. With no command: the TUI."
    parser = _home_option(Parser(prog="workbench", description=about))
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.set_defaults(function=queueing.open_tui)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(name: str, function: Callable[[Arguments], None]) -> Parser:
        summary = (function.__doc__ or "").strip()
        command = commands.add_parser(name, help=summary.split("\n")[0], description=summary)
        command.set_defaults(function=function)
        return command

    for module in (queueing, results, review, figures, sharing, probe, control, files, machine):
        module.register(add)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal's encoding may lack a character
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = _Notes()
    logging.getLogger("jobs").addHandler(handler)
    logging.getLogger("huggingface_hub").addHandler(logging.NullHandler())
    try:
        # --home may stand anywhere.
        shared, rest = _home_option(Parser(prog="workbench", add_help=False)).parse_known_args(argv)
        arguments = build_parser().parse_args(rest)
        arguments.home = shared.home
        if arguments.version:
            print(__version__)
        else:
            arguments.function(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        note("Interrupted. Runs that were queued go on.")
        return 130
    except Exception as error:
        if os.environ.get("WORKBENCH_TRACEBACK"):
            raise
        note(
            f"workbench: {redact(str(error) if isinstance(error, StorageError) else cause(error))}"
        )
        return 2 if isinstance(error, UsageError) else 1
    finally:
        logging.getLogger("jobs").removeHandler(handler)
    return 0


def run() -> NoReturn:
    """The `workbench` command."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    code = main()
    if "torch" not in sys.modules:
        sys.exit(code)
    # Tearing torch and triton down takes a second, and their extensions may report leaks.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
