"""Labelling a random sample of the replies behind a rate, without seeing the judge's verdicts."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen

from jobs.errors import WorkbenchError
from workbench import wording
from workbench.browsing import Record
from workbench.tui.reading import Reader
from workbench.tui.text import BAD, HEADING, MUTED, paragraphs, plain, row, stack
from workbench.tui.widgets.key_bar import KeyBar
from workbench.tui.widgets.lines import Block
from workbench.tui.widgets.page import Page

DRAWN = 30  # at a time
PROMPT = 400  # characters shown of a long prompt's two ends, until it is unfolded


class ReviewScreen(Screen[None]):
    """A label is stored before the next reply shows. Results wait for the end of a draw."""

    AUTO_FOCUS = "Page"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss", "Back"),
        Binding("backspace,ctrl+z,U", "undo", "Undo"),
        Binding("enter", "more", "Draw more"),
        Binding("z", "fold", "Unfold or fold the prompt"),
        Binding("question_mark", "app.help", "Help"),
    ]

    def __init__(self, read: Reader, run: Record, rate: str, label: str) -> None:
        super().__init__()
        self.read, self.run, self.rate = read, run, rate
        self.page, self.last = Page(plain("Drawing…", MUTED)), Block(id="last")
        self.page.border_title = plain(f"Run {run['id']} · {label}")
        self.keys: dict[str, str] = {}  # the label that each gives
        self.drawn: list[Record] = []
        self.given: list[str] = []  # the labels of the first of them
        self.unfolded = False

    def compose(self) -> ComposeResult:
        yield from (self.page.add_class("frame"), self.last, KeyBar())

    async def on_mount(self) -> None:
        await self.action_more()

    async def on_key(self, event: events.Key) -> None:
        if event.key in self.keys and len(self.given) < len(self.drawn):
            event.stop()
            await self._store(len(self.given), self.keys[event.key])

    async def action_undo(self) -> None:
        if self.given:
            await self._store(len(self.given) - 1, None)

    async def _store(self, place: int, label: str | None) -> None:
        number = self.drawn[place]["number"]
        try:
            await self.read(self.read.workspace.label, self.run["id"], {number: label})
            self.given[place:] = [label] if label else []
            self.unfolded = False
            await self._show()
        except WorkbenchError as error:
            self.last.show(plain(f"✗ {error}", BAD))

    async def action_more(self) -> None:
        if len(self.given) < len(self.drawn):
            return
        workspace, run = self.read.workspace, self.run["id"]
        try:
            self.drawn += await self.read(workspace.draw, run, self.rate, DRAWN)
            self.keys = _keys(await self.read(self.read.browser.label_choices, run))
            await self._show()
        except WorkbenchError as error:
            self.page.show(plain(error, BAD))
            self.query_one(KeyBar).offer({"esc": "back"})

    async def action_fold(self) -> None:
        self.unfolded = not self.unfolded
        await self._show()

    async def _show(self) -> None:
        done, keys = len(self.given), {"⌫": "undo"} if self.given else {}
        if done < len(self.drawn):
            self.page.show(self._reply(self.drawn[done]))
            self.page.border_subtitle = f"{done + 1} of {len(self.drawn)}"
            keys = self.keys | keys | {"j k": "scroll"}
        else:
            corrected = await self.read(self.read.workspace.corrected, self.run["id"])
            own = corrected.get(self.rate)
            self.page.show(_outcome(own))
            self.page.border_subtitle = ""
            keys |= (
                {"enter": f"draw {DRAWN} more"} if own and own["labels"] < own["replies"] else {}
            )
        self.page.scroll_home(animate=False)
        self.last.show(plain(f"Last label: {self.given[-1]}" if self.given else "", MUTED))
        self.query_one(KeyBar).offer(keys | {"esc": "back"})

    def _reply(self, sample: Record) -> Content:
        prompt, heading = sample["prompt"], plain("Prompt", HEADING)
        if len(prompt) > PROMPT and not self.unfolded:
            prompt = f"{prompt[: PROMPT // 2]} … {prompt[-PROMPT // 2 :]}"
            heading = row(heading, plain("(z shows all of it)", MUTED))
        reply = plain(sample["text"], "bold", lines=True) or plain("(empty)", MUTED)
        asked = stack([heading, plain(prompt, lines=len(prompt.splitlines()) < 8 or self.unfolded)])
        return paragraphs([asked, stack([plain("Reply", HEADING), reply])])


def _keys(labels: list[str]) -> dict[str, str]:
    """Each label's first letter that no earlier one has."""
    keys: dict[str, str] = {}
    for label in labels:
        keys[next(letter for letter in label if letter not in keys)] = label
    return keys


def _outcome(fixed: Record | None) -> Content:
    if not fixed:
        return plain("There is nothing to correct.", MUTED)
    value, interval = wording.percent(fixed["value"]), wording.interval(fixed["low"], fixed["high"])
    rates = [
        row(plain("By the judge"), plain(wording.percent(fixed["judged"]), "bold")),
        row(plain("Corrected   "), plain(value, "bold $text-accent"), plain(interval, MUTED)),
    ]
    return paragraphs([stack(rates), stack(map(plain, wording.correction(fixed)))])
