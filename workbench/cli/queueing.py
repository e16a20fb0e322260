"""Commands that make runs."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from db import runs
from jobs.errors import UsageError
from jobs.experiments import PACKAGES, experiment
from plots.text import clip
from workbench import wording
from workbench.cli import output
from workbench.cli.parser import Add, Arguments, Parser
from workbench.workspace import Workspace
lazy from workbench.demo import queue_demo
lazy from workbench.tui.app import WorkbenchApp


def register(add: Add) -> None:
    add("demo", demo).with_json()

    command = add("queue", queue)
    command.add_argument("kind", metavar="KIND", help=f"{', '.join(PACKAGES)}, or your own")
    command.add_argument("rest", nargs=argparse.REMAINDER, metavar="SETTINGS")

    command = add("copy", copy).with_ids()
    command.add_argument("rest", nargs=argparse.REMAINDER, metavar="SETTINGS")

    command = _with_wait(add("night", night))
    command.add_argument("file", metavar="FILE.toml")
    command.add_argument("--check", action="store_true", help="list the runs, and queue none")

    command = _with_wait(add("rejudge", rejudge).with_ids())
    command.with_judge(required=True)


def _with_wait(parser: Parser) -> Parser:
    parser.add_argument("--wait", action="store_true", help="wait until the runs have ended")
    return parser


def _on_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def open_tui(arguments: Arguments, select: int | None = None) -> None:
    if not _on_terminal():
        raise UsageError("the TUI needs a terminal: see `workbench --help` for the commands")
    workspace = Workspace(arguments.home)
    app = WorkbenchApp(workspace, select)
    app.run()
    if app.return_code:
        raise SystemExit(app.return_code)
    if pending := sum(runs.counts(workspace.store).values()):
        output.note(f"Unfinished runs go on ({pending}). `{sys.argv[0]}` brings you back.")


def demo(arguments: Arguments) -> None:
    """Attack a small model on three harmless goals, then defend it."""
    workspace = Workspace(arguments.home)
    ids = queue_demo(workspace)
    if _on_terminal() and not arguments.json:
        open_tui(arguments, ids[0])
        return
    ended = output.wait_for(workspace, ids)
    if arguments.json:
        output.say_json(ended)
    else:
        for run in ended:
            output.say_result(run)
            for result in workspace.samples(run["id"], "result"):
                output.say(f"  {'✓' if result['success'] else '✗'} {result['prompt']}")
                output.say(f"      → {clip(result['text'], 70)}")
    output.require_done(ended)


def read_flags(kind: str, words: Sequence[str], prog: str) -> dict[str, Any]:
    model = experiment(kind).settings
    parser = Parser(prog=prog, description=model.__doc__, argument_default=argparse.SUPPRESS)
    parser.usage = "%(prog)s [SETTINGS] [OPTIONS]"
    parser.add_argument(
        "--preset", metavar="|".join(model.PRESETS) or "P", help="a set of defaults"
    )
    parser.add_argument(
        "--config", metavar="F.toml", help="settings from a file; flags win over it"
    )
    parser.add_argument("--sweep", action="append", metavar="KEY=A,B", help="a run for each value")
    parser.add_argument(
        "--after", action="append", metavar="ID", help="start when that run is done"
    )
    parser.add_argument("--priority", type=int, metavar="N", help="higher goes first [0]")
    parser.add_argument("--label", help="a note to know the run by")
    parser.add_argument("--group", help="a name that runs share")
    _with_wait(parser).with_settings(model)
    flags = vars(parser.parse_args(words))
    flags["after"] = [run for given in flags.get("after", []) for run in given.split(",")]
    return flags | {"sweep": wording.parse_sweeps(flags.get("sweep", []))}


def _announce(workspace: Workspace, ids: list[int], wait: bool) -> None:
    print(*ids, sep="\n", flush=True)
    if wait:
        ended = output.wait_for(workspace, ids)
        for run in ended:
            for label, text in wording.headlines(run):
                output.note(f"run {run['id']}: {label}: {text}")
            for flag in wording.flags(run):
                output.note(f"run {run['id']} is flagged: {flag}")
        output.require_done(ended)
    elif workspace.paused:
        output.note("The queue is paused: `workbench unpause` starts it.")


def _queue(workspace: Workspace, kind: str, flags: dict[str, Any]) -> None:
    wait, sweep = flags.pop("wait", False), flags.pop("sweep")
    _announce(workspace, workspace.sweep(kind, sweep, **flags), wait)


def queue(arguments: Arguments) -> None:
    """Queue a run or a sweep, and print each new id.

    `workbench queue KIND --help` lists that kind's settings.
    """
    flags = read_flags(arguments.kind, arguments.rest, f"workbench queue {arguments.kind}")
    _queue(Workspace(arguments.home), arguments.kind, flags)


def copy(arguments: Arguments) -> None:
    """Queue a run again, with any settings changed."""
    workspace = Workspace(arguments.home)
    old = workspace.show(arguments.id)
    flags = read_flags(old["kind"], arguments.rest, f"workbench copy {arguments.id}")
    if flags.keys() & {"preset", "config"}:
        raise UsageError("a copy has every setting already: change them with flags")
    _queue(workspace, old["kind"], workspace.settings_of(arguments.id) | flags)


def night(arguments: Arguments) -> None:
    """Queue every run of a TOML file, once all have passed their checks."""
    workspace = Workspace(arguments.home)
    if arguments.check:
        output.say_table(
            (run["kind"], run["label"]) for run in workspace.check_night(arguments.file)
        )
    else:
        _announce(workspace, workspace.night(arguments.file), arguments.wait)


def rejudge(arguments: Arguments) -> None:
    """Judge a run's stored replies again, as a new run."""
    workspace = Workspace(arguments.home)
    run = workspace.rejudge(
        arguments.id,
        arguments.judge,
        arguments.judge_label,
        arguments.judge_endpoint,
        arguments.judge_api_key_env,
        arguments.judge_format,
        arguments.judge_prompt,
    )
    _announce(workspace, [run], arguments.wait)
