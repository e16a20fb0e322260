"""Reading labels back from a file of drawn replies that someone has filled in."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

from db import rows
from db.models import Sample
from db.store import Record, Store
from jobs.data.cells import Cells
from jobs.data.tables import read_table
from jobs.errors import UsageError
from plots.text import visible

COLUMNS = ("run", "number", "prompt", "text", "label")
COMPARED = 200  # letters and digits of a text: a spreadsheet cuts a long one


def read_labels(store: Store, run: int, path: Path, choices: Sequence[str]) -> dict[int, str]:
    """By the sample's number. A row whose label is blank is left out."""
    table = read_table(path, COLUMNS, "")
    for note in table.skipped:
        logging.getLogger("jobs").warning("%s: skipped %s", path, note)
    found: dict[int, str] = {}
    for place, cells in table.rows.items():
        if not (typed := normalize("NFKC", _text(cells.get("label"))).lower().rstrip(".")):
            continue
        try:
            number, label = _sample(store, run, cells)["number"], _label(typed, choices)
            if found.setdefault(number, label) != label:
                raise UsageError(f"an earlier row labels this reply {found[number]}")
        except UsageError as error:
            raise UsageError(f"{path}, {place}: {error}") from None
    if not found:
        raise UsageError(f"{path} has no label: write {', '.join(choices)} in a column `label`")
    return found


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _label(typed: str, choices: Sequence[str]) -> str:
    """Any start of a label will do, if it is of one alone."""
    fitting = [each for each in choices if each.startswith(typed)]
    if len(fitting) != 1:
        raise UsageError(f"the label should be one of {', '.join(choices)}, not {typed!r}")
    return fitting[0]


def _whole(cells: Cells, name: str) -> int | None:
    found = re.fullmatch(r"([0-9]{1,18})([.,]0*)?", _text(cells.get(name)))
    return int(found[1]) if found else None


def _sample(store: Store, run: int, cells: Cells) -> Record:
    if (named := _whole(cells, "run")) not in (None, run):
        raise UsageError(f"this row is of run {named}, and not of run {run}")
    if (number := _whole(cells, "number")) is None:
        raise UsageError("it needs the `number` that `review --draw` gave it")
    if not (sample := rows.one(store, Sample, run, number)):
        raise UsageError(f"run {run} has no sample {number}")
    # A spreadsheet may take a short text for a date, so one of the two is enough.
    texts = [(_text(cells[name]), sample[name]) for name in ("prompt", "text") if name in cells]
    if texts and not any(_letters(given) == _letters(own) for given, own in texts):
        raise UsageError(f"its prompt and text are not those of run {run}'s sample {number}")
    return sample


def _letters(text: str) -> str:
    """What is left of a text in any format and encoding."""
    return re.sub("‹[0-9A-F]+›|[^A-Za-z0-9]", "", visible(text))[:COMPARED]
