"""Saving plots, rows or a report, and saying how to fetch them."""

import io
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen

from jobs.errors import WorkbenchError, cause
from plots.export import write_new
from plots.text import to_json, write_csv
from workbench import wording
from workbench.comparison import id_list
from workbench.fetching import scp_command
from workbench.tui.clipboard import copy
from workbench.tui.notices import tell
from workbench.tui.reading import Reader
from workbench.tui.text import BAD, GOOD, MUTED, cell, plain, row, stack
from workbench.tui.widgets.field import Field
from workbench.tui.widgets.lines import Block
from workbench.tui.widgets.rows import Rows
from workbench.workspace import Workspace

FOLDER = "workbench-plots"
Save = Callable[[Workspace, Sequence[int], Path], list[Path]]


def _stem(ids: Sequence[int]) -> str:
    return "run-" + "+".join(map(str, ids[:8])) + ("+more" if ids[8:] else "")


def _plots(
    format: str, workspace: Workspace, ids: Sequence[int], folder: Path, **layout: Any
) -> list[Path]:
    return workspace.plot(*ids, out=folder, format=format, **layout)


def _table(workspace: Workspace, ids: Sequence[int], folder: Path) -> list[Path]:
    table, formats = workspace.table(*ids), {".md": "markdown", ".tex": "latex", ".csv": "csv"}
    files = {suffix: table.text(format).encode() for suffix, format in formats.items()}
    return write_new(folder, f"{_stem(ids)}-table", files)


def _archive(workspace: Workspace, ids: Sequence[int], folder: Path) -> list[Path]:
    names = (f"{_stem(ids)}{f'-{n}' * (n > 1)}.zip" for n in count(1))
    return [
        workspace.export(*ids, out=next(folder / n for n in names if not (folder / n).exists()))
    ]


def _report(workspace: Workspace, ids: Sequence[int], folder: Path) -> list[Path]:
    return [workspace.report(*ids, out=folder / f"{_stem(ids)}.html")]


def _rows(
    table: str, format: str, workspace: Workspace, ids: Sequence[int], folder: Path
) -> list[Path]:
    found, out = [each for run in ids for each in getattr(workspace, table)(run)], io.StringIO()
    if not found:
        raise WorkbenchError(f"no {table} have been recorded yet")
    if format == "csv":
        write_csv(out, list({column: None for each in found for column in each}), found)
    else:
        out.writelines(to_json(each) + "\n" for each in found)
    return write_new(folder, f"{_stem(ids)}-{table}", {f".{format}": out.getvalue().encode()})


class Export(NamedTuple):
    what: str
    note: str
    save: Save


EXPORTS = [
    Export("Plots as PNG", "each with the CSV behind it", partial(_plots, "png")),
    Export("Plots as SVG", "for slides and the web", partial(_plots, "svg")),
    Export("Plots as PDF", "for a paper", partial(_plots, "pdf")),
    Export("Report", "one HTML page: figures, settings, samples", _report),
    Export("Samples as JSON Lines", "exact", partial(_rows, "samples", "jsonl")),
    Export("Samples as CSV", "safe in a spreadsheet", partial(_rows, "samples", "csv")),
    Export("Metrics as CSV", "every recorded value", partial(_rows, "metrics", "csv")),
    Export("Tokens as JSON Lines", "every token table", partial(_rows, "tokens", "jsonl")),
    Export("Table", "as Markdown, LaTeX and CSV", _table),
    Export(
        "Plots for print",
        "PDF, one column wide, with no title or footer",
        partial(_plots, "pdf", width="column", title=False, footer=False),
    ),
    Export("Archive", "for `workbench import`, without models", _archive),
]
KEYS = "12345678tpa"


class SaveScreen(ModalScreen[None]):
    AUTO_FOCUS = "Rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "leave", "Back"),
        Binding("y", "yank", "Copy the scp command"),
        Binding("s", "save", "Save"),
        *(Binding(key, f"save({n})", "Save") for n, key in enumerate(KEYS)),
    ]

    def __init__(self, read: Reader, ids: Sequence[int]) -> None:
        super().__init__()
        self.read, self.ids, self.fetch = read, ids, ""
        self.waiting: deque[Callable[[], Awaitable[None]]] = deque()  # the first is under way
        self.folder = Field("folder", "Nothing that is there is overwritten.")
        self.folder.show_default(f"./{FOLDER}")
        self.list: Rows[Export] = Rows(self._line)
        self.outcome = Block(id="outcome")

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = f"Save run{'s' * (len(self.ids) > 1)} {id_list(self.ids)}"
            box.border_subtitle = "enter saves · tab changes the folder · esc goes back"
            yield from (self.folder, self.list, self.outcome)

    def on_mount(self) -> None:
        self.main, self.left = self.app.screen_stack[0], False
        self.list.show(EXPORTS)

    def _line(self, export: Export, width: int) -> Content:
        key = plain(KEYS[EXPORTS.index(export)], "$text-accent")
        return row(key, cell(export.what, 22), plain(export.note, MUTED))

    def on_rows_opened(self) -> None:
        self.action_save()

    def on_input_submitted(self) -> None:
        self.list.focus()

    def action_save(self, index: int | None = None) -> None:
        self.list.show(EXPORTS, index)
        self._in_turn(partial(self._save, EXPORTS[self.list.cursor], self.folder.value))

    def action_yank(self) -> None:
        self._in_turn(self._yank)

    def action_leave(self) -> None:
        self.left = True
        self.dismiss()

    def _in_turn(self, task: Callable[[], Awaitable[None]]) -> None:
        """A key that comes during a save acts after it, even if this screen is gone by then."""

        async def work() -> None:
            while self.waiting:
                await self.waiting[0]()
                self.waiting.popleft()

        self.waiting.append(task)
        if len(self.waiting) == 1:
            self.app.run_worker(work())

    async def _save(self, export: Export, typed: str) -> None:
        self._say(plain(f"Saving… {export.what}", MUTED))
        try:
            folder = Path(typed or FOLDER).expanduser().absolute()
            paths = await self.read(export.save, self.read.workspace, self.ids, folder)
        except Exception as error:
            self._say(plain(f"✗ {cause(error)}", BAD), cause(error), "error")
        else:
            self.fetch, files = scp_command(paths), wording.count(len(paths), "file")
            saved = plain(f"✓ Saved {files}.", f"bold {GOOD}")
            hint = plain("To fetch from another machine (y copies it):", MUTED)
            self._say(stack([row(saved, hint), plain(self.fetch)]), f"Saved {files} in {folder}")

    def _say(self, outcome: Content, notice: str = "", *severity: Any) -> None:
        if not self.left:
            self.outcome.show(outcome)
        elif notice:
            tell(self.main, notice, *severity)

    async def _yank(self) -> None:
        if self.fetch:
            copy(self.main, self.fetch, "the scp command")
