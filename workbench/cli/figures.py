"""Commands that set runs side by side: a table, figures, a report."""

from pathlib import Path

from plots.text import clip
from workbench.cli import output
from workbench.cli.parser import Add, Arguments
from workbench.workspace import Workspace
lazy from workbench import comparison


def register(add: Add) -> None:
    add("compare", compare).with_runs().with_json()
    for function, out in ((plot, "DIR"), (report, "FILE.html")):
        command = add(function.__name__, function).with_runs()
        command.add_argument("--out", required=True, metavar=out)
        command.add_argument(
            "--each-seed", action="store_true", help="a line for each seed, in place of their mean"
        )
        if function is plot:
            command.add_argument("--format", choices=["png", "svg", "pdf"], default="png")


def compare(arguments: Arguments) -> None:
    """Show the settings in which runs differ, and their results over seeds."""
    compared = Workspace(arguments.home).compare(*arguments.runs)
    if arguments.json:
        output.say_json(compared)
        return
    for index, table in enumerate(comparison.tables(compared).values()):
        if index:
            print()
        output.say_table([clip(cell, 48) for cell in row] for row in comparison.narrow(table, 5))
    if legend := comparison.legend(compared):
        output.note(legend)


def plot(arguments: Arguments) -> None:
    """Save runs' charts, each with its CSV. Runs of one kind share their charts."""
    options = {name: getattr(arguments, name) for name in ("out", "format", "each_seed")}
    output.say_files(Workspace(arguments.home).plot(*arguments.runs, **options))


def report(arguments: Arguments) -> None:
    """Write one HTML page with runs' results, figures, samples, settings and provenance."""
    workspace, out = Workspace(arguments.home), Path(arguments.out)
    written = workspace.report(*arguments.runs, out=out, each_seed=arguments.each_seed)
    if written.name != out.name:
        output.note(f"{out} holds something else, and was left as it is.")
    output.say_files([written])
