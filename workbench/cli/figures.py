"""Commands that set runs side by side: a table, figures, a report."""

from pathlib import Path
from typing import Any

from jobs.errors import UsageError
from plots.text import clip
from workbench.cli import output
from workbench.cli.parser import Add, Arguments, Parser
from workbench.workspace import Workspace
lazy from workbench import comparison, differences


def register(add: Add) -> None:
    _with_choice(add("compare", compare).with_runs().with_json())
    command = _with_choice(add("table", table).with_runs())
    for side in ("--rows", "--columns"):
        about = "model, attack, defence, metric, run, or any setting"
        command.add_argument(side, action="append", default=[], metavar="A,B", help=about)
    command.add_argument("--format", choices=["markdown", "latex", "csv"], default="markdown")
    for function, out in ((plot, "DIR"), (report, "FILE.html")):
        command = add(function.__name__, function).with_runs()
        command.add_argument("--out", required=True, metavar=out)
        command.add_argument(
            "--each-seed", action="store_true", help="a line for each seed, in place of their mean"
        )
        if function is plot:
            command.add_argument("--format", choices=["png", "svg", "pdf"], default="png")
            command.add_argument("--width", metavar="column|page|INCHES", help="for print")
            command.add_argument("--font-size", type=float, metavar="POINTS")
            for part in ("title", "footer"):
                command.add_argument(f"--no-{part}", dest=part, action="store_false")


def _with_choice(command: Parser) -> Parser:
    rates, only = "as asr, over_refusal or all", "only results with such a factor"
    command.add_argument("--rate", action="append", default=[], metavar="A,B", help=rates)
    command.add_argument("--where", action="append", default=[], metavar="FACTOR=A,B", help=only)
    return command


def _choice(arguments: Arguments) -> dict[str, Any]:
    where: dict[str, list[str]] = {}
    for text in arguments.where:
        name, equals, values = text.partition("=")
        if not equals:
            raise UsageError(f"where: should be FACTOR=VALUE, and not {text!r}")
        where.setdefault(name.strip(), []).append(values)
    return {"rate": arguments.rate, "where": where}


def table(arguments: Arguments) -> None:
    """Print results by any factors, with n and intervals, as Markdown, LaTeX or tidy CSV."""
    sides = {"rows": arguments.rows, "columns": arguments.columns}
    pivot = Workspace(arguments.home).table(*arguments.runs, **sides, **_choice(arguments))
    print(pivot.text(arguments.format), end="")
    for remark in pivot.remarks if arguments.format == "csv" else ():
        output.note(remark)


def compare(arguments: Arguments) -> None:
    """Show how runs differ: in settings, in results, and in tests paired by prompt."""
    compared = Workspace(arguments.home).compare(*arguments.runs, **_choice(arguments))
    if arguments.json:
        output.say_json(compared)
        return
    for index, lines in enumerate(comparison.tables(compared).values()):
        if index:
            print()
        output.say_table([clip(cell, 48) for cell in row] for row in comparison.narrow(lines, 5))
    if legend := comparison.legend(compared):
        output.note(legend)
    if found := [each for arm in compared for each in arm["differences"]]:
        print()
        output.say_table(differences.as_text(found))
        output.say(differences.legend(found))


def plot(arguments: Arguments) -> None:
    """Save runs' charts, each with its CSV. Runs of one kind share their charts."""
    names = "out", "format", "each_seed", "width", "font_size", "title", "footer"
    options = {name: getattr(arguments, name) for name in names}
    output.say_files(Workspace(arguments.home).plot(*arguments.runs, **options))


def report(arguments: Arguments) -> None:
    """Write one HTML page with runs' results, figures, samples, settings and provenance."""
    workspace, out = Workspace(arguments.home), Path(arguments.out)
    written = workspace.report(*arguments.runs, out=out, each_seed=arguments.each_seed)
    if written.name != out.name:
        output.note(f"{out} holds something else, and was left as it is.")
    output.say_files([written])
