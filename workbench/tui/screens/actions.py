"""What the keys of the main screen do to runs and to the queue."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from textual.screen import Screen

from jobs.errors import WorkbenchError, cause
from workbench import wording
from workbench.browsing import PENDING, STOPPED, Record
from workbench.demo import queue_demo
from workbench.tui.board import Board
from workbench.tui.notices import tell
from workbench.tui.reading import Reader
from workbench.tui.screens.dialogs import Ask, Confirm
from workbench.tui.widgets.run_list import Group, RunList
from workbench.workspace import Workspace
lazy from workbench.tui.screens.form import NewRun


def _named(runs: Sequence[int]) -> str:
    return f"these {len(runs):,} runs" if runs[1:] else f"run {runs[0]}"


class RunActions(Screen[None]):
    workspace: Workspace
    read: Reader
    board: Board
    list: RunList

    def poll(self, select: int | None = None) -> None:
        raise NotImplementedError

    def _do(self, act: Callable[[], Any], then: Callable[[Any], None] | None = None) -> None:
        """Act in a thread, since a write may have to wait. A refusal becomes a notice."""

        def work() -> None:
            try:
                with self.workspace:
                    result = act()
            except Exception as error:
                tell(self, cause(error), "error")
            else:
                self.app.call_from_thread(then or (lambda _: self.poll()), result)

        self.run_worker(work, thread=True)

    def _confirm(self, question: str, act: Callable[[], Any], then: Any = None) -> None:
        self.app.push_screen(Confirm(question), lambda yes: self._do(act, then) if yes else None)

    def _queued(self, ids: Any) -> None:
        if ids:
            tell(self, f"Queued run {ids[0]}" if len(ids) == 1 else f"Queued {len(ids)} runs")
            self.poll(ids[0])

    def _form(self, kind: str, given: dict[str, Any]) -> None:
        if kind in self.workspace.kinds():
            form = NewRun(self.read, kind, given)
            self.app.push_screen(form, self._queued)
        else:
            tell(self, f"The {kind} experiment is not installed", "error")

    def _form_like(self, run: Record, **changes: Any) -> None:
        with suppress(WorkbenchError):  # it was deleted just now
            pinned = self.workspace.pinned(run["id"])
            self._form(run["kind"], wording.chosen(run) | pinned | changes)

    def _acted_on(self, *statuses: str) -> Sequence[int]:
        """The run or the group under the cursor.

        The news is no group: its runs have nothing to do with each other.
        """
        if isinstance(self.list.current, Group) and not self.list.current.name:
            return []
        found = (run for run in self.list.under_cursor if not statuses or run["status"] in statuses)
        return sorted(run["id"] for run in found)

    def action_new(self, kind: str = "") -> None:
        self._form(kind or self.workspace.kinds()[0], {})

    def action_demo(self) -> None:
        if not self.board.runs:
            self._do(lambda: queue_demo(self.workspace), self._queued)

    def action_copy(self) -> None:
        if run := self.list.run:
            self._form_like(run)

    def action_defend(self) -> None:
        kinds = {run: self.board.runs[run]["kind"] for run in self._acted_on()}
        if attacks := [run for run, kind in kinds.items() if wording.views_of(kind).defended_by]:
            self._do(lambda: [self.workspace.defend(run) for run in attacks], self._queued)
        else:
            tell(self, "D works on an attack, or on a group of them", "warning")

    def action_compare_defences(self) -> None:
        if (run := self.list.run) and (offer := wording.views_of(run["kind"]).compared_by):
            kind, values = offer
            self._form(kind, {"prompts": f"run:{run['id']}", **values})
        else:
            tell(self, "C works on an attack", "warning")

    def action_adaptive_attack(self) -> None:
        """The form of the attack that made the run's prompts, with the defence added."""
        run = self.list.run or {}
        source = str(run.get("settings", {}).get("prompts")).removeprefix("run:")
        attack = self.board.runs.get(int(source)) if source.isdecimal() else None
        if attack and (against := run["summary"].get("adaptive_attack")):
            self._form_like(attack, **against, label="adaptive")
        else:
            tell(self, "A works on a run that tried SmoothLLM on an attack's run", "warning")

    def action_cancel(self) -> None:
        if runs := self._acted_on(*PENDING):
            question = f"Cancel {_named(runs)}? What has been recorded stays."
            self._confirm(question, lambda: self.workspace.cancel(*runs))

    def action_resume(self) -> None:
        if (run := self.list.run) and run["status"] == "done":
            question = f"Run {run['id']} is done. Queue it again as a new run?"
            self._confirm(question, lambda: [self.workspace.copy(run["id"])], self._queued)
        elif stopped := self._acted_on(*STOPPED):
            self._do(lambda: self.workspace.resume(*stopped))

    def action_delete(self) -> None:
        if runs := self._acted_on():
            question = f"Delete {_named(runs)}, with all rows and files?"
            self._confirm(question, lambda: self.workspace.delete(*runs))

    def action_label(self) -> None:
        if run := self.list.run:

            def store(label: str | None) -> None:
                self._do(lambda: self.workspace.edit(run["id"], label=label))

            self.app.push_screen(Ask(f"Label for run {run['id']}", run["label"]), store)

    def action_move(self, by: int) -> None:
        if run := self.list.run:
            self._do(lambda: self.workspace.move(run["id"], "up" if by < 0 else "down"))

    def action_priority(self, by: int) -> None:
        def changed(priority: int) -> None:
            tell(self, f"Priority {priority}")
            self.poll()

        if run := self.list.run:
            self._do(lambda: self.workspace.add_priority(run["id"], by), changed)

    def action_pause(self) -> None:
        self._do(lambda: self.workspace.pause(not self.workspace.paused))
