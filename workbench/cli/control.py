"""Commands that steer the queue."""

from collections.abc import Callable, Iterable, Sequence

from db import runs
from db.models import PENDING, Run, Status
from jobs.errors import WorkbenchError
from workbench.cli.parser import Add, Arguments
from workbench.workspace import MOVES, Workspace

STOPPED = Status.FAILED, Status.CANCELLED


def register(add: Add) -> None:
    add("cancel", cancel).with_runs()
    add("resume", resume).with_runs()
    add("delete", delete).with_ids(many=True)
    add("label", label).with_ids().add_argument("text", metavar="TEXT")
    add("priority", priority).with_ids().add_argument("value", type=int, metavar="N")
    add("move", move).with_ids().add_argument("to", choices=MOVES)
    add("pause", pause)
    add("unpause", unpause)


def _each(act: Callable[[int], None], ids: Iterable[int]) -> None:
    """One run that refuses doesn't hold up the others."""
    refusals = []
    for run in ids:
        try:
            act(run)
        except WorkbenchError as error:
            refusals.append(str(error))
    if refusals:
        raise WorkbenchError("; ".join(refusals))


def _chosen(workspace: Workspace, named: list[str], statuses: Sequence[str]) -> list[int]:
    """The runs named by id, and of each group those that have one of these statuses."""
    fitting = {
        run["id"]
        for status in statuses
        for run in runs.find(workspace.store, Run.id, status=status)
    }
    chosen = {
        run for name in named for run in workspace.ids(name) if name.isdecimal() or run in fitting
    }
    if not chosen:
        raise WorkbenchError(f"no run of {named[0]} is {' or '.join(statuses)}")
    return sorted(chosen)


def cancel(arguments: Arguments) -> None:
    """Stop runs, and keep what they have recorded."""
    workspace = Workspace(arguments.home)
    _each(workspace.cancel, reversed(_chosen(workspace, arguments.runs, PENDING)))


def resume(arguments: Arguments) -> None:
    """Continue failed or cancelled runs from their last resume points."""
    workspace = Workspace(arguments.home)
    stopped = {run["id"] for status in STOPPED for run in workspace.runs(status)}

    def act(run: int) -> None:
        # Resuming one run may have brought back the next, which waited for it.
        if run not in stopped or workspace.show(run)["status"] in STOPPED:
            workspace.resume(run)

    _each(act, _chosen(workspace, arguments.runs, STOPPED))


def delete(arguments: Arguments) -> None:
    """Delete runs with their rows and files."""
    _each(Workspace(arguments.home).delete, sorted(set(arguments.ids), reverse=True))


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
