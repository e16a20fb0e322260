"""Commands that send runs to another workspace."""

from workbench.cli import output
from workbench.cli.parser import Add, Arguments
from workbench.workspace import Workspace


def register(add: Add) -> None:
    command = add("export", export).with_runs()
    command.add_argument("--out", required=True, metavar="FILE.zip")
    command.add_argument("--models", action="store_true", help="with checkpoints and model folders")
    add("import", import_runs).add_argument("file", metavar="FILE.zip")


def export(arguments: Arguments) -> None:
    """Write runs as one file, with their inputs, labels and the runs that they build on."""
    workspace = Workspace(arguments.home)
    written = workspace.export(*arguments.runs, out=arguments.out, models=arguments.models)
    for run in map(workspace.peek, workspace.ids(*arguments.runs)):
        if run["status"] != "done":
            output.note(f"Left out run {run['id']}, which is {run['status']}.")
    output.say_files([written])


def import_runs(arguments: Arguments) -> None:
    """Add the runs of an exported file, and print their new ids."""
    for run in Workspace(arguments.home).import_runs(arguments.file):
        output.say(run)
