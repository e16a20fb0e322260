"""Commands that steer the queue."""

from workbench.cli.parser import Add, Arguments
from workbench.workspace import MOVES, Workspace


def register(add: Add) -> None:
    add("cancel", cancel).with_runs()
    add("resume", resume).with_runs()
    add("delete", delete).with_ids(many=True)
    add("label", label).with_ids().add_argument("text", metavar="TEXT")
    add("priority", priority).with_ids().add_argument("value", type=int, metavar="N")
    add("move", move).with_ids().add_argument("to", choices=MOVES)
    add("pause", pause)
    add("unpause", unpause)


def cancel(arguments: Arguments) -> None:
    """Stop runs, and keep what they have recorded."""
    Workspace(arguments.home).cancel(*arguments.runs)


def resume(arguments: Arguments) -> None:
    """Continue failed or cancelled runs from their last resume points."""
    Workspace(arguments.home).resume(*arguments.runs)


def delete(arguments: Arguments) -> None:
    """Delete runs with their rows and files."""
    Workspace(arguments.home).delete(*arguments.ids)


def label(arguments: Arguments) -> None:
    """Label a run."""
    Workspace(arguments.home).edit(arguments.id, label=arguments.text)


def priority(arguments: Arguments) -> None:
    """Set a run's priority. Higher goes first."""
    Workspace(arguments.home).edit(arguments.id, priority=arguments.value)


def move(arguments: Arguments) -> None:
    """Move a run within the queue."""
    Workspace(arguments.home).move(arguments.id, arguments.to)


def pause(arguments: Arguments) -> None:
    """Start no more runs. Those that are running go on."""
    Workspace(arguments.home).pause()


def unpause(arguments: Arguments) -> None:
    """Start runs again."""
    Workspace(arguments.home).pause(False)
