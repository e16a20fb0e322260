"""The main screen: the runs on the left, and the selected one on the right."""

import gc
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from jobs.errors import WorkbenchError
from workbench import wording
from workbench.tui import keys
from workbench.tui.board import Board
from workbench.tui.clipboard import copy
from workbench.tui.memory import Memory
from workbench.tui.notices import tell
from workbench.tui.panes.detail import PANES, Detail
from workbench.tui.panes.overview import Overview
from workbench.tui.panes.samples import Samples
from workbench.tui.query import Query
from workbench.tui.reading import Errand, Reader
from workbench.tui.screens.actions import RunActions
from workbench.tui.screens.sample import SampleScreen
from workbench.tui.widgets.filter_bar import FilterBar
from workbench.tui.widgets.key_bar import KeyBar
from workbench.tui.widgets.rows import Rows
from workbench.tui.widgets.run_list import Group, RunList
from workbench.tui.widgets.top_bar import Machine, TopBar
from workbench.workspace import Workspace
lazy from workbench.tui.screens.compare import CompareScreen
lazy from workbench.tui.screens.probe import ProbeScreen
lazy from workbench.tui.screens.review import ReviewScreen
lazy from workbench.tui.screens.save import SaveScreen

POLL, LOOK, WEIGH = 1, 3, 120  # seconds between reading runs; workers and GPUs; the disk


def _warm_up(workspace: Workspace) -> None:
    """Load what the first screen did without, before a key asks for it."""
    for screen in ("form", "probe", "compare"):
        import_module(f"workbench.tui.screens.{screen}")
    for kind in workspace.kinds():
        with suppress(Exception):  # a user's may be broken, which its form will say
            workspace.settings_model(kind).model_rebuild()
    gc.freeze()  # or each full collection would walk through every run, and hold a key up


class MainScreen(RunActions):
    AUTO_FOCUS = "#runs"
    BINDINGS: ClassVar[list[BindingType]] = keys.BINDINGS

    def __init__(self, read: Reader, memory: Memory, select: int | None) -> None:
        super().__init__()
        self.HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (100, "broad")]
        self.VERTICAL_BREAKPOINTS = [(0, "short"), (30, "tall")]
        self.read, self.workspace, self.memory = read, read.workspace, memory
        self.board, self.select = Board(read.browser, select), select
        self.list = RunList(memory.values.get("seen"))
        self.detail = Detail(read, memory.values.get("left"))
        self.top, self.key_bar, self.filter_bar = TopBar(), KeyBar(), FilterBar()
        self.syncing, self.looking = Errand(self, self._sync), Errand(self, self._look_around)
        self.machine: Machine | None = None
        self._weighed: object = None
        self._warm = False

    def compose(self) -> ComposeResult:
        yield self.top
        yield Horizontal(self.list, self.detail, id="body")
        yield self.filter_bar
        yield self.key_bar

    def on_mount(self) -> None:
        self.list.fill(self.board.ordered, self.select)
        self.select = None
        self._show()
        self.call_after_refresh(self._start)

    def _start(self) -> None:
        """All that the first screen can do without."""
        self.poll()
        self.looking.ask()
        self.set_interval(POLL, self.poll)
        self.set_interval(LOOK, self.looking.ask)

    def poll(self, select: int | None = None) -> None:
        self.select = select or self.select
        self.syncing.ask()

    async def _sync(self) -> None:
        select, answers = self.select, True
        try:
            moved = await self.board.sync(self.read)
        except WorkbenchError:
            moved = answers = False
        if moved or select:
            if select:
                self.list.filter, self.select = Query(), None
            self.list.marked &= self.board.runs.keys()
            self.list.fill(self.board.ordered, select)
        elif self.board.running:
            self.list.redraw(len(self.board.running) + 1)  # they stand first, under a heading
        self._show(answers)
        if not self._warm:
            self._warm = True
            self.run_worker(partial(_warm_up, self.workspace), thread=True)

    async def _look_around(self) -> None:
        """What is slower to find out. It also brings a worker back if runs need one."""

        def look(old: Machine | None) -> Machine:
            browser, used = self.read.browser, old.used if old else None
            browser.revive_worker()
            due = self.board.last_end, time.monotonic() // WEIGH
            if due != self._weighed:
                used, self._weighed = browser.disk_usage(), due
            gpus = browser.gpus() if old is None or old.gpus else []
            return Machine(self.workspace.workers(), gpus, used)

        with suppress(OSError):
            self.machine = await self.read(look, self.machine)
            self.top.show(self.board, self.machine)

    def _show(self, answers: bool = True) -> None:
        self.set_class(not self.board.runs, "empty")
        self.top.show(self.board, self.machine, answers)
        self.detail.show(self.list.current, empty=not self.board.runs)
        self.key_bar.offer(self._offers() | {"?": "help"})

    def _offers(self) -> dict[str, str]:
        entry, pane = self.list.current, self.detail.pane
        if self.opened:
            return (pane.keys | {"[ ]": "tabs"} if pane else {"c": "compare"}) | {"esc": "back"}
        usual = {"n": "new", "/": "filter", "p": "probe", "q": "quit"}
        if isinstance(entry, Group):
            return {"enter": "open", "z": "fold", "c": "compare", "s": "save", **usual}
        if not isinstance(entry, dict):
            return (
                usual if self.board.runs else {"^d": "demo", "n": "new", "p": "probe", "q": "quit"}
            )
        own = {"done": {}, "failed": {"r": "resume"}, "cancelled": {"r": "resume"}}
        offers = {"enter": "open", "[ ]": "tabs", "n": "new"} | own.get(
            entry["status"], {"x": "cancel"}
        )
        views = wording.views_of(entry["kind"])
        first = next(iter(wording.foremost(entry).values()), None)
        offers |= {"v": "review"} if wording.reviewable(entry, first) else {}
        offers |= {"D": "defend"} if views.defended_by else {}
        offers |= {"C": "compare defences"} if views.compared_by else {}
        offers |= {"A": "adaptive attack"} if "adaptive_attack" in entry["summary"] else {}
        offers |= {"c": "compare"} if self.list.marked else {"space": "mark"}
        return offers | {"/": "filter", "s": "save", "e": "edit a copy"} | usual

    @property
    def opened(self) -> bool:
        return self.detail.has_class("active")

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        """A click opens a side, as a key does."""
        if self.focused is event.widget is not self.filter_bar:
            self._open(event.widget is not self.list, focus=False)

    def _open(self, opened: bool, focus: bool = True) -> None:
        opened = opened and self.list.current is not None
        self.detail.set_class(opened, "active", update=False)
        self.list.set_class(opened, "behind", update=False)
        # Only the two frames change, and restyling all that is in them would take a key's time.
        self.app.stylesheet.update_nodes([self.detail, self.list])
        self._show()
        if focus:
            self.set_focus(self.detail.target if opened else self.list, scroll_visible=False)

    def on_rows_moved(self) -> None:
        self._show()

    def on_rows_opened(self, event: Rows.Opened) -> None:
        if event.rows is self.list:
            self._open(True)

    def on_detail_chosen(self, event: Detail.Chosen) -> None:
        self.action_go(event.index)

    def on_overview_asked(self, event: Overview.Asked) -> None:
        self.action_go(PANES.index(Samples))
        if isinstance(samples := self.detail.pane, Samples):
            samples.choose(event.role, event.where)

    def on_samples_opened(self, event: Samples.Opened) -> None:
        self.app.push_screen(SampleScreen(self.read, event.run, event.listed))

    def action_back(self) -> None:
        pane = self.detail.pane
        if self.opened and isinstance(pane, Samples) and pane.selection.query:
            pane.filter(Query())
        elif self.opened:
            self._open(False)
        elif self.list.filter:
            self._filter_runs(Query())
        else:
            self.list.unmark()
            self._show()

    def action_switch(self) -> None:
        self._open(not self.opened)

    def action_tab(self, by: int) -> None:
        self.action_go((self.detail.index + by) % len(PANES))

    def action_go(self, index: int) -> None:
        if self.list.run:
            self.detail.index = index
            self._open(self.opened or self.has_class("narrow"))

    def action_fold(self, folded: bool | None = None) -> None:
        if not self.opened:
            self.list.fold(folded)

    def action_step(self, by: int) -> None:
        if pane := self.detail.pane:
            pane.step(by)

    def action_jump(self, by: int) -> None:
        if pane := self.detail.pane:
            pane.jump(by)

    def action_reorder(self, backwards: bool) -> None:
        if pane := self.detail.pane:
            pane.reorder(backwards)

    def action_mark(self) -> None:
        self.list.mark()
        self._show()

    def action_filter(self) -> None:
        if isinstance(pane := self.detail.pane, Samples) and self.opened:
            example = 'words, "a phrase", success=yes, score>0.5, step=100'
            self.filter_bar.open(pane.selection.query, example, pane.filter)
        else:
            self._open(False)
            kind = self.workspace.kinds()[0]
            example = f"words, flagged, kind={kind}, status=failed, seed=3, model:smol, asr>0.5"
            self.filter_bar.open(self.list.filter, example, self._filter_runs)

    def _filter_runs(self, query: Query) -> None:
        self.list.filter = query
        self.list.fill(self.board.ordered)
        self._show()

    def action_yank(self) -> None:
        if (run := self.list.run) and (pane := self.detail.pane):
            own = pane.copied() if self.opened else None
            copy(self, *own or (wording.command_of(run), f"the command of run {run['id']}"))

    def action_compare(self) -> None:
        ids, group = self.list.chosen, (self.list.run or {}).get("group")
        if group and not self.list.marked:
            ids = sorted(run["id"] for run in self.board.ordered if run["group"] == group)
        if ids[1:]:
            self.app.push_screen(CompareScreen(self.read, self.board, ids))
        else:
            tell(self, "Mark two runs or more with space, or go to a group", "warning")

    def action_review(self) -> None:
        """The number under the cursor, or else the run's first that a judge gave."""
        run, pane = self.list.run, self.detail.pane
        chosen = pane.result if self.opened and isinstance(pane, Overview) else None
        results = [chosen] if chosen else wording.results(run).values() if run else []
        if run and (result := next((r for r in results if wording.reviewable(run, r)), None)):
            label = result.headline.label.partition(" (")[0].removesuffix(", corrected")
            self.app.push_screen(ReviewScreen(self.read, run, result.key, label))
        else:
            tell(self, "v works on a rate that a judge gave, in a run that is done", "warning")

    def action_probe(self) -> None:
        pane = self.detail.pane
        self.app.push_screen(ProbeScreen(self.read, self.list.run, pane.sample if pane else None))

    def action_save(self) -> None:
        if ids := self.list.chosen:
            self.app.push_screen(SaveScreen(self.read, ids))
