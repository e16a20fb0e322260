"""The probe: texts side by side, each with its token probabilities, as they are typed."""

import asyncio
from typing import Any, ClassVar, cast

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import TextArea

from jobs.errors import cause
from plots.text import number, visible
from workbench import DEFAULT_MODEL, Names, related_samples
from workbench.browsing import Record
from workbench.completion import Named
from workbench.tui.reading import Errand, Reader
from workbench.tui.text import BAD, MUTED, meant, plain, row
from workbench.tui.widgets.field import Field, Source
from workbench.tui.widgets.key_bar import KeyBar
from workbench.tui.widgets.lines import Block, Lines
from workbench.tui.widgets.tokens import TokenText, alternatives, spelt

KEYS = {
    "tab": "next",
    "← →": "token",
    "^o": "add a text",
    "^r": "perturb",
    "^t": "colour by",
    "esc": "back",
}
MOST = 3  # texts
PAUSE = 0.08  # seconds without a key before the model is asked
RIVALS = 7  # lines


class Column(Vertical):
    def __init__(self, name: str, text: str) -> None:
        super().__init__(classes="frame")
        self.border_title, self.given = plain(name), text
        self.editor = TextArea(visible(text, lines=True), compact=True, highlight_cursor_line=False)
        self.editor.cursor_blink, self.editor.placeholder = False, "Type here"
        self.figures, self.tokens, self.rivals = Lines(), TokenText(), Lines()
        self.tokens.can_focus = True
        self.reading: Record | None = None

    def compose(self) -> ComposeResult:
        yield from (self.editor, self.figures, self.tokens, self.rivals)

    def on_mount(self) -> None:
        self.editor.move_cursor(self.editor.document.end)
        self.show(None, "probability")

    @property
    def text(self) -> str:
        unchanged = self.editor.text == visible(self.given, lines=True)
        return self.given if unchanged else meant(self.editor.text)

    def show(self, reading: Record | None, by: str) -> None:
        self.reading, shown = reading, reading or {}
        self.tokens.show(shown.get("positions", []), by, self.tokens.cursor)
        figures = [Content(), Content()]
        if shown.get("perplexity") is not None:
            figures[0] = row(plain("perplexity", MUTED), plain(number(shown["perplexity"]), "bold"))
        if labels := shown.get("labels"):
            top = max(labels, key=labels.__getitem__)
            score = plain(number(shown["score"]), "bold $text-accent")
            label = plain(f" {top} {number(labels[top], True)}", MUTED)
            figures[1] = row(plain("score", MUTED), score, label)
        self.figures.show(*figures[: 1 + bool(labels)])
        self.show_rivals()

    def show_rivals(self) -> None:
        """Those at the cursor while it is on the tokens, or else what would come next."""
        lines, width = [], self.rivals.size.width
        if self.tokens.has_focus and self.tokens.positions:
            here = self.tokens.positions[self.tokens.cursor]
            lines = [
                plain(f"in place of {spelt(here['token'])}", MUTED),
                *alternatives(here, width),
            ]
        elif self.reading:
            following = alternatives({"alternatives": self.reading["next"]}, width)
            lines = [plain("what comes next", MUTED), *following]
        self.rivals.show(*(lines + [Content()] * RIVALS)[:RIVALS])

    def on_token_text_moved(self) -> None:
        self.show_rivals()

    def on_descendant_blur(self) -> None:
        self.show_rivals()

    def on_resize(self) -> None:
        self.show_rivals()


class ProbeScreen(Screen[None]):
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Back"),
        Binding("ctrl+o", "add", "Add a text"),
        Binding("ctrl+r", "perturb", "Perturb"),
        Binding("ctrl+t", "colour", "Colour by"),
        Binding("down", "app.focus_next", "Next"),
        Binding("up", "app.focus_previous", "Previous"),
    ]

    def __init__(self, read: Reader, run: Record | None, sample: Record | None) -> None:
        super().__init__()
        self.read, self.run, self.sample = read, run, sample
        self.by = "probability"
        self.fields: dict[str, Field] = {}
        self.chosen: Record = {}  # a name counts once it is entered, not while it is half typed
        self.choices, self.columns = Vertical(id="choices"), Horizontal(id="columns")
        self.problem, self.legend = Block(id="problem"), Lines(id="legend")
        self.errand = Errand(self, self._read)
        self._answered: object = None

    def compose(self) -> ComposeResult:
        yield from (self.choices, self.columns, self.problem, self.legend, KeyBar())

    async def on_mount(self) -> None:
        self.query_one(KeyBar).offer(KEYS)
        given = await self.read(self.read.browser.models_of, self.run) if self.run else {}
        texts = (
            await self.read(self.read.browser.variants, self.sample)
            if self.sample
            else {"text": ""}
        )
        for name, names in (("model", Names.MODEL), ("classifier", Names.CLASSIFIER)):
            help = f"{names.value[0].upper()}{names.value[1:]}. enter loads it."
            self.fields[name] = Field(
                name, help, given.get(name), source=Source(self.read, Named(names))
            )
        self.fields["model"].show_default(DEFAULT_MODEL)
        self.fields["classifier"].show_default("none", real=False)
        ways = {"plain text": False, "a user's message": True}
        self.fields["chat"] = Field("read_as", "", given.get("chat", False), ways)
        devices = {"cpu": "cpu", "cuda": "cuda"}
        self.fields["device"] = Field("device", "The queue may be using the GPU.", "cpu", devices)
        await self.choices.mount(*(self.fields[name] for name in ("model", "classifier")))
        await self.choices.mount(Horizontal(self.fields["chat"], self.fields["device"]))
        await self.columns.mount_all(Column(name, text) for name, text in texts.items())
        self._all[0].editor.focus()
        self._choose()

    @property
    def _all(self) -> list[Column]:
        return list(self.columns.query_children(Column))

    def _choose(self) -> None:
        self.chosen = {name: field.value for name, field in self.fields.items()}
        self.chosen["model"] = self.chosen["model"] or DEFAULT_MODEL
        settings = self.run["settings"] if self.run else {}
        if self.chosen["classifier"] in settings.values():
            self.chosen["labels"] = settings.get("labels", ())
        self.errand.ask()

    def on_field_changed(self, event: Field.Changed) -> None:
        if event.field.chooses:
            self._choose()

    def on_input_submitted(self) -> None:
        self._all[0].editor.focus()

    def on_descendant_blur(self, event: events.DescendantBlur) -> None:
        if isinstance(event.widget.parent, Field) and self.app.app_focus and self.is_active:
            self._choose()

    def on_text_area_changed(self) -> None:
        self.errand.ask()

    async def _read(self) -> None:
        """One request at a time. What is typed meanwhile goes in the next."""
        await asyncio.sleep(PAUSE)
        columns, chosen = self._all, self.chosen
        texts = [column.text for column in columns]
        if not chosen or (texts, chosen) == self._answered:
            return
        if self._answered is None or chosen != cast(Any, self._answered)[1]:
            self.problem.show(plain(f"Loading {chosen['model']}…", MUTED))
        prober = self.read.prober
        try:
            readings: list[Any] = await self.read(prober.read, texts, **chosen)
        except Exception as error:
            readings = [None] * len(texts)
            self.problem.show(plain(f"✗ {cause(error)}", BAD))
        else:
            self.problem.show(Content())
        self._answered = texts, chosen
        for column, reading in zip(columns, readings, strict=True):
            column.show(reading, self.by)
        self.legend.show(columns[0].tokens.legend())

    def action_colour(self) -> None:
        self.by = "rank" if self.by == "probability" else "probability"
        for column in self._all:
            column.show(column.reading, self.by)
        self.legend.show(self._all[0].tokens.legend())

    async def action_add(self, name: str = "", text: str | None = None) -> None:
        if len(columns := self._all) < MOST:
            column = Column(
                name or f"text {len(columns) + 1}", columns[-1].text if text is None else text
            )
            await self.columns.mount(column)
            column.editor.focus()
            self.errand.ask()

    async def action_perturb(self) -> None:
        """A fresh copy of the last text, with a tenth of its characters swapped."""
        if self._all[-1].border_title == "perturbed" or len(self._all) == MOST:
            await self._all[-1].remove()
        await self.action_add("perturbed", related_samples.perturbed(self._all[-1].text))

    def on_unmount(self) -> None:
        if self.chosen.get("device") == "cuda":  # the queue needs that memory back
            self.read.prober.close()
