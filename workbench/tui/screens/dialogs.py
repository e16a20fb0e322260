"""Small questions, and the help."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from plots.text import visible
from workbench.tui.keys import KEYS
from workbench.tui.text import HEADING, MUTED, cell, paragraphs, plain, row, stack
from workbench.tui.widgets.page import Page


class Confirm(ModalScreen[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", "Yes"),
        Binding("n,escape", "dismiss(False)", "No"),
    ]

    def __init__(self, question: str) -> None:
        super().__init__()
        self.question = question

    def compose(self) -> ComposeResult:
        box = Static(plain(self.question, "bold"), classes="dialog roomy")
        box.border_subtitle = "y yes · n no"
        yield box


class Ask(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Back")]

    def __init__(self, question: str, answer: str = "") -> None:
        super().__init__()
        self.question, self.answer = question, answer

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog roomy") as box:
            box.border_title, box.border_subtitle = (
                plain(self.question),
                "enter keeps · esc goes back",
            )
            yield Input(visible(self.answer), compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "dismiss", "Back")]

    def compose(self) -> ComposeResult:
        sections = [
            stack(
                [plain(title, HEADING)]
                + [row(cell(key.written, 9, "bold $text-accent"), plain(key.does)) for key in keys]
            )
            for title, keys in KEYS.items()
        ]
        symbols = "▶ running  ○ queued  … waiting  ✓ done  ✗ failed  ■ cancelled  ⚑ flagged"
        page = Page(paragraphs([*sections, plain(symbols, MUTED)]))
        page.border_title, page.border_subtitle = "Keys", "j k scroll · esc goes back"
        yield page.add_class("dialog")
