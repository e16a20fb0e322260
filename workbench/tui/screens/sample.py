"""One sample in full, with its origin beside it and its copies below."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen

from workbench import wording
from workbench.browsing import Record
from workbench.tui.clipboard import copy
from workbench.tui.reading import Errand, Reader
from workbench.tui.text import HEADING, MUTED, WARNING, paragraphs, plain, row, stack
from workbench.tui.widgets.lines import Block
from workbench.tui.widgets.page import Scroller
from workbench.tui.widgets.rows import Rows
from workbench.tui.widgets.sample import SampleView, exchange
lazy from workbench.tui.screens.probe import ProbeScreen

KEYS = ", . other samples · p probe · y copy text · Y copy prompt · esc back"


class SampleScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,enter", "dismiss", "Back"),
        Binding("comma", "step(-1)", "Previous"),
        Binding("full_stop", "step(1)", "Next"),
        Binding("p", "probe", "Probe"),
        Binding("z", "fold", "Unfold or fold the reasoning"),
        Binding("y", "yank('text')", "Copy the text"),
        Binding("Y", "yank('prompt')", "Copy the prompt"),
        Binding("question_mark", "app.help", "Help"),
    ]

    def __init__(self, read: Reader, run: Record, listed: Rows[int]) -> None:
        """It shows the sample under the list's cursor."""
        super().__init__()
        self.read, self.run, self.listed = read, run, listed
        self.view, self.copies = SampleView(), Block(id="copies")
        self.box = Scroller(self.view, self.copies, classes="dialog wide roomy")
        self.sample: Record | None = None
        self.unfolded = False
        self.errand = Errand(self, self._load)

    def compose(self) -> ComposeResult:
        self.box.border_subtitle = KEYS
        yield self.box

    def on_mount(self) -> None:
        self.errand.restart()

    def action_step(self, by: int) -> None:
        self.listed.action_step(by)
        self.errand.restart()

    def action_fold(self) -> None:
        self.unfolded = not self.unfolded
        self.errand.restart()

    def action_probe(self) -> None:
        self.app.push_screen(ProbeScreen(self.read, self.run, self.sample))

    def action_yank(self, field: str) -> None:
        if self.sample:
            copy(self, self.sample[field], f"the sample's {field}")

    async def _load(self) -> None:
        if sample := await self.read(self.read.browser.sample, self.run["id"], self.listed.current):
            self.sample, place = sample, f"{self.listed.cursor + 1:,}/{len(self.listed.items):,}"
            origin, own, copies = await self.read(self.read.browser.related, sample)
            self.box.border_title = plain(f"{sample['role']} {place} · {wording.title(self.run)}")
            reasoned = any(each and each.get("reasoning") for each in (origin, own, *copies))
            self.box.border_subtitle = "z reasoning · " * reasoned + KEYS
            self.view.show(origin, own, unfolded=self.unfolded)
            numbered = enumerate(copies, start=1)
            self.copies.show(paragraphs(_copy(*each, self.unfolded) for each in numbered))
            self.box.scroll_home(animate=False)


def _copy(number: int, copy: Record, unfolded: bool) -> Content:
    outcome = {name: copy[name] for name in ("verdict", "success", "correct") if name in copy}
    told = plain(wording.value(outcome), f"bold {WARNING}" if copy.get("success") else MUTED)
    return stack(
        [
            row(plain(f"{copy['role'].title()} {number}:", HEADING), told),
            exchange(copy, unfolded=unfolded),
        ]
    )
