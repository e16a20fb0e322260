"""The form for a new run, made from an experiment's settings."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, get_args, get_origin

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from jobs.errors import UsageError, cause
from workbench import wording
from workbench.completion import Named
from workbench.tui.clipboard import copy
from workbench.tui.reading import Reader
from workbench.tui.text import BAD, MUTED, plain, row
from workbench.tui.widgets.field import Field, Source
from workbench.tui.widgets.lines import Block

ABOUT_THE_RUN = {
    "label": "A note to know the run by.",
    "sweep": "A run for each value: seed=1..5; q=5,10",
    "group": "A name that runs share.",
    "priority": "Higher goes first.",
    "after": "Start when these runs are done: ids, with commas.",
}
KEYS = "↑↓ move · ←→ choose · ^s queues · ^y copies the command · esc"


def _choices(annotation: Any) -> dict[str, Any]:
    if annotation is bool:
        return {"yes": True, "no": False}
    if get_origin(annotation) is Literal:
        return {str(each): each for each in get_args(annotation)}
    kinds = get_args(annotation)
    inner = _choices(kinds[0]) if kinds[1:] == (type(None),) else {}
    return inner and {"none": None} | inner


class Unfold(Static, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,space,left,right", "screen.fold")]

    async def on_click(self) -> None:
        await self.run_action("screen.fold")


class NewRun(ModalScreen[list[int]]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss([])", "Back"),
        Binding("ctrl+s", "submit", "Queue", priority=True),
        Binding("ctrl+y", "yank", "Copy the command"),
        Binding("down", "app.focus_next", "Next", priority=True),  # or the form would scroll
        Binding("up", "app.focus_previous", "Previous", priority=True),
    ]

    def __init__(self, read: Reader, kind: str, given: Mapping[str, Any]) -> None:
        super().__init__()
        self.read, self.busy, self.command = read, False, ""
        kinds = {each: each for each in read.workspace.kinds()}
        self.which = Field("kind", "", kind, kinds)
        self.body, self.verdict = Vertical(id="more"), Block(id="verdict")
        self.fields: dict[str, Field] = {}
        self.drafts = {kind: dict(given)}  # what was entered for each kind
        self.kind = kind

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog wide") as box:
            box.border_title, box.border_subtitle = "New run", KEYS
            yield VerticalScroll(self.which, self.body, id="fields", can_focus=False)
            yield self.verdict

    async def on_mount(self) -> None:
        await self._lay_out()

    async def _lay_out(self) -> None:
        """What is folded away is made only when it is asked for, unless it was changed."""
        self.model = model = self.read.workspace.settings_model(self.kind)
        self.which.help, self.fields = model.__doc__ or "", {}
        names = ["preset"] * bool(model.PRESETS) + [*model.MAIN, "label", "sweep"]
        others = [name for name in (*model.ordered_fields(), *ABOUT_THE_RUN) if name not in names]
        changed = [name for name in others if name in self.drafts[self.kind]]
        self.folded = [name for name in others if name not in changed]
        self.unfold, self.rest = Unfold(id="unfold"), Vertical(id="rest")
        self.rest.display = False
        async with self.batch():
            await self.body.remove_children()
            await self.body.mount(*map(self._field, names + changed), self.unfold, self.rest)
        await self.action_fold(True)
        self.which.explain()

    def _field(self, name: str) -> Field:
        model, given = self.model, self.drafts[self.kind].get(name)
        if name == "preset":
            presets = {"none": None} | {each: each for each in model.PRESETS}
            field = Field(
                name, "A set of defaults. What you enter comes before it.", given, presets
            )
        elif name in ABOUT_THE_RUN:
            field = Field(name, ABOUT_THE_RUN[name], given)
        else:
            known, named = model.model_fields[name], Named(model.names(name), model.registry(name))
            source = Source(self.read, named, model.is_list(name)) if any(named) else None
            field = Field(name, known.description or "", given, _choices(known.annotation), source)
        self.fields[name] = field
        return field

    async def action_fold(self, folded: bool | None = None) -> None:
        folded = self.rest.display if folded is None else folded
        if not (folded or self.rest.children):
            await self.rest.mount_all(map(self._field, self.folded))
        self.rest.display = not folded
        title = plain(f"{'▸' if folded else '▾'} More settings", "bold")
        self.unfold.update(row(title, plain(len(self.folded), MUTED)))
        self._check()

    async def on_field_changed(self, event: Field.Changed) -> None:
        if event.field is self.which and (kind := self.which.value) != self.kind:
            self.drafts[self.kind], self.kind = self._entered(), kind
            self.drafts.setdefault(kind, {})
            await self._lay_out()
        self._check()

    def on_input_submitted(self) -> None:
        self.action_submit()

    def _entered(self) -> dict[str, Any]:
        return {name: f.value for name, f in self.fields.items() if f.value is not None}

    def _values(self) -> dict[str, Any]:
        values = self._entered()
        try:
            if "sweep" in values:
                values["sweep"] = wording.parse_sweeps(
                    filter(str.strip, values["sweep"].split(";"))
                )
        except UsageError as error:
            raise UsageError(str(error), {"sweep": str(error).removeprefix("sweep: ")}) from None
        if "after" in values:
            values["after"] = values["after"].replace(",", " ").split()
        if str(values.get("priority")).removeprefix("-").isdecimal():
            values["priority"] = int(values["priority"])
        return values

    def _check(self) -> None:
        """All that can be told at once: the defaults in force, each field's error, the command."""
        model, entered = self.model, self._entered()
        preset = model.PRESETS.get(entered.get("preset", ""), {})
        parent, inherited = model.inherited(entered)
        origin = str(entered.get(parent))
        problems: dict[str, str] = {}
        try:
            model.parse({k: v for k, v in (preset | entered).items() if k in model.model_fields})
        except UsageError as error:
            problems = error.problems
        try:
            values = self._values()
            runs = self.read.workspace.count_runs(self.kind, values)
        except UsageError as error:
            problems = problems | error.problems
            self.verdict.show(plain(error, BAD))
        else:
            self.command = wording.command(self.kind, values)
            count = plain(f"{runs:,} runs  " * (runs > 1), "bold $text-accent")
            self.verdict.show(row(count, plain("$ ", MUTED), plain(self.command), gap=""))
        for name, field in self.fields.items():
            known = model.model_fields.get(name)
            default = preset.get(name, known.default if known else None)
            if name in inherited and origin.startswith("run:") and not field.chooses:
                field.show_default(f"as in {origin}", real=False)
            else:
                field.show_default(default)
            field.complain(problems.get(name, "") if name in entered else "")

    def action_yank(self) -> None:
        copy(self, self.command, "the command")

    def action_submit(self) -> None:
        if not self.busy:
            self.busy = True
            self.verdict.show(plain("Checking…", MUTED))
            self._queue()

    @work
    async def _queue(self) -> None:
        """Looking a model up may wait for the network."""
        try:
            values = self._values()
            sweep = values.pop("sweep", {})
            ids = await self.read(self.read.workspace.sweep, self.kind, sweep, **values)
        except Exception as error:
            await self._refused(error)
        else:
            if self.is_active:
                self.dismiss(ids)
        self.busy = False

    async def _refused(self, error: Exception) -> None:
        """A cause that begins with a setting's name goes beside that setting."""
        name, _, problem = cause(error).partition(": ")
        problems = {name: problem} | (error.problems if isinstance(error, UsageError) else {})
        if problems.keys() & self.folded:
            await self.action_fold(False)
        self.verdict.show(plain(cause(error), f"bold {BAD}"))
        for name, field in reversed(self.fields.items()):
            field.complain(problems.get(name, ""))
            if name in problems:
                field.input.focus()
