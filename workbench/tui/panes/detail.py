"""The right side: a run's tabs, the digest of a group, or a welcome."""

from dataclasses import dataclass
from functools import partial

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from workbench import wording
from workbench.tui.panes.base import Pane
from workbench.tui.panes.charts import Charts
from workbench.tui.panes.digest import digest
from workbench.tui.panes.overview import Overview
from workbench.tui.panes.samples import Samples
from workbench.tui.panes.text_pages import Log, Settings
from workbench.tui.panes.tokens import Tokens
from workbench.tui.reading import Reader
from workbench.tui.text import CHOSEN, HEADING, MUTED, pairs, paragraphs, plain
from workbench.tui.widgets.lines import Menu
from workbench.tui.widgets.page import Page
from workbench.tui.widgets.run_list import Entry, Group

PANES = (Overview, Charts, Samples, Tokens, Log, Settings)


def _welcome(kinds: list[str]) -> Content:
    first_steps = [
        ("ctrl+d", "queue the demo: an attack on three harmless goals, then a defence"),
        ("n", f"queue a run: {', '.join(kinds)}"),
        ("p", "probe a model: see its token probabilities as you type"),
        ("?", "all the keys"),
    ]
    return paragraphs(
        [
            plain("No runs yet", HEADING),
            pairs(first_steps, label="bold $text-accent"),
            plain("Runs go on when you quit. Come back to see what has happened.", MUTED),
        ]
    )


class Detail(Vertical):
    @dataclass
    class Chosen(Message):
        """A tab was clicked."""

        index: int

    def __init__(self, read: Reader, left: float | None) -> None:
        super().__init__(id="detail")
        self.workspace, self.left, self.index = read.workspace, left, 0
        self.tabs, self.page = Menu(id="tabs", gap=""), Page(id="digest")
        self.panes: list[Pane] = [pane(read) for pane in PANES]
        self.entry: Entry | None = None
        self._shown: object = None
        for pane in self.panes:
            pane.display = False

    def compose(self) -> ComposeResult:
        yield from (self.tabs, self.page, *self.panes)

    @property
    def pane(self) -> Pane | None:
        return self.panes[self.index] if isinstance(self.entry, dict) else None

    @property
    def target(self) -> Widget:
        return self.pane.target if self.pane else self.page

    def show(self, entry: Entry | None, empty: bool = False) -> None:
        self.entry = entry
        for pane in self.panes:
            pane.display = pane is self.pane
        self.tabs.display, self.page.display = self.pane is not None, self.pane is None
        if isinstance(entry, dict) and self.pane:
            view = entry["id"], entry["revision"], self.index
            # While it runs, its log and its time left move on without a new revision.
            if view != self._shown or entry["status"] == "running":
                self._title(wording.title(entry))
                self._show_tabs()
                self.pane.follow(entry)
            self._shown = view
            return
        self._shown = None
        if isinstance(entry, Group):
            self._title(f"{entry.title} · {wording.count(len(entry.runs), 'run')}")
            self.page.show(digest(entry, self.left))
        else:
            self._title("")
            self.page.show(_welcome(self.workspace.kinds()) if empty else Content())

    def _title(self, text: str) -> None:
        if (title := plain(text)).markup != (self.border_title or ""):
            self.border_title = title or None

    def _show_tabs(self) -> None:
        self.tabs.show(
            [
                (
                    plain(f" {pane.__name__} ", CHOSEN if index == self.index else MUTED),
                    partial(self.post_message, self.Chosen(index)),
                )
                for index, pane in enumerate(PANES)
            ]
        )
