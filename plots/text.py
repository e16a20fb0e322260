"""Text from users and models, made harmless for wherever it is shown."""

import csv
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

BEST = "★"  # marks a best trade-off

# Controls, which can drive a terminal; marks that reorder or hide text; lone surrogates.
_INVISIBLE = re.compile(
    "[\0-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)


def visible(text: object, *, lines: bool = False) -> str:
    """The text with every control character drawn as a symbol. `lines` keeps line breaks."""

    def symbol(found: re.Match[str]) -> str:
        code = ord(found[0])
        if code == 10:
            return "\n" if lines else "↵"
        return chr(0x2400 + code) if code < 32 else f"‹{code:02X}›"

    return _INVISIBLE.sub(symbol, str(text))


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict, ASCII-only JSON. NaN and infinity, which it lacks, become null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [finite(each) for each in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    try:
        text = json.dumps(value, indent=indent, allow_nan=False)
    except ValueError:
        text = json.dumps(finite(value), indent=indent)
    return text.replace("\x7f", "\\u007f")


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list | tuple):
        return to_json(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    guard = "'" if value.lstrip().startswith(("=", "+", "-", "@")) else ""
    return guard + visible(value, lines=True)


def write_csv(out: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """CSV that is safe to open in a spreadsheet or print on a terminal, and so is not exact."""
    # All text is quoted, so that a reader that splits at semicolons finds no formula in a cell.
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    csv.writer(out, lineterminator="\n").writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def number(value: float, rate: bool = False) -> str:
    """Three significant digits. A small value keeps them, as 8.1e-8 does, and never becomes 0."""
    if rate and not 0 < abs(value) < 1e-5:
        return f"{value * 100:.3g}%"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}".replace("e-0", "e-")


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
