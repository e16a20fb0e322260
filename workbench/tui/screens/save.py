"""Saving plots, rows or a report, and saying how to fetch them."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual import work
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


def _plots(format: str, workspace: Workspace, ids: Sequence[int], folder: Path) -> list[Path]:
    return workspace.plot(*ids, out=folder, format=format)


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
]


class SaveScreen(ModalScreen[None]):
    AUTO_FOCUS = "Rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss", "Back"),
        Binding("y", "yank", "Copy the scp command"),
        Binding("s", "save", "Save"),
        *(Binding(str(n + 1), f"save({n})", "Save") for n in range(len(EXPORTS))),
    ]

    def __init__(self, read: Reader, ids: Sequence[int]) -> None:
        super().__init__()
        self.read, self.ids, self.fetch, self.busy = read, ids, "", False
        self.folder = Field("folder", "Nothing that is there is overwritten.")
        self.folder.show_default(f"./{FOLDER}")
        self.list: Rows[Export] = Rows(self._line)
        self.outcome = Block(id="outcome")

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog roomy") as box:
            box.border_title = f"Save run{'s' * (len(self.ids) > 1)} {id_list(self.ids)}"
            box.border_subtitle = "enter saves · tab changes the folder · esc goes back"
            yield from (self.folder, self.list, self.outcome)

    def on_mount(self) -> None:
        self.list.show(EXPORTS)

    def _line(self, export: Export, width: int) -> Content:
        key = plain(EXPORTS.index(export) + 1, "$text-accent")
        return row(key, cell(export.what, 22), plain(export.note, MUTED))

    def on_rows_opened(self) -> None:
        self.action_save()

    def on_input_submitted(self) -> None:
        self.list.focus()

    def action_save(self, index: int | None = None) -> None:
        if not self.busy:
            self.list.show(EXPORTS, index)
            self.busy = True
            self.outcome.show(plain("Saving…", MUTED))
            self._save(EXPORTS[self.list.cursor])

    @work
    async def _save(self, export: Export) -> None:
        try:
            folder = Path(self.folder.value or FOLDER).expanduser().absolute()
            paths = await self.read(export.save, self.read.workspace, self.ids, folder)
        except Exception as error:
            self.outcome.show(plain(f"✗ {cause(error)}", BAD))
        else:
            self.fetch = scp_command(paths)
            saved = plain(f"✓ Saved {wording.count(len(paths), 'file')}.", f"bold {GOOD}")
            hint = plain("To fetch from another machine (y copies it):", MUTED)
            self.outcome.show(stack([row(saved, hint), plain(self.fetch)]))
        self.busy = False

    def action_yank(self) -> None:
        if self.fetch:
            copy(self, self.fetch, "the scp command")
