"""Text files as documents or tables, in the forms that people and spreadsheets save them."""

import csv
import io
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from jobs.errors import UsageError

MAX_BYTES = 100 * 2**20
MAX_ROWS = 2_000_000
SAMPLE = 100_000  # characters from which a text's layout is judged
DELIMITERS = ",;\t|"
BLANK = DELIMITERS + ' "'  # all that a spreadsheet writes for an empty row
TITLE_ROWS = 2  # at most, above a list without a header
HEADER_WITHIN = 12  # rows that aren't empty

Cells = dict[str, Any]  # by column name, as `plain_name` spells it

csv.field_size_limit(MAX_BYTES)


@dataclass
class Table:
    """Rows by their place in the file, such as `line 3`, and a note for each row left out."""

    rows: dict[str, Cells] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)


def plain_name(name: object) -> str:
    """`Behavior ID`, `behavior_id` and `BehaviorID` are one name."""
    return re.sub(r"[\W_]", "", str(name)).lower()


def read_text(path: Path) -> str:
    if not path.is_file():
        raise UsageError(f"{path} is a folder" if path.is_dir() else f"there is no file {path}")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise UsageError(
            f"{path} has {math.ceil(size / 2**20)} MiB, and the limit is {MAX_BYTES >> 20} MiB"
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path} is not UTF-8 text (line {line}): save it as UTF-8") from None
    if "\0" in text:
        raise UsageError(f"{path} holds NUL bytes, so it is binary or not UTF-8: save it as UTF-8")
    if text.startswith("version https://git-lfs.github.com/spec/"):
        raise UsageError(f"{path} is a Git LFS pointer, not the data: run `git lfs pull`")
    if fenced := re.fullmatch(r"(\s*)```\w*(\n.*)\n```\s*", text, re.DOTALL):  # pasted from a chat
        text = fenced[1] + fenced[2]
    if not text.strip():
        raise UsageError(f"{path} is empty")
    return text


def read_table(path: Path, known: Collection[str], default: str, limit: int = MAX_ROWS) -> Table:
    """A file's rows, whether it is JSON or text."""
    text = read_text(path)
    if is_json(path, text):
        return json_table(path, json_values(path, text), known, default, limit)
    return text_table(path, text, known, default, limit)


def _at_most[Item](limit: int, path: Path, rows: Iterable[Item]) -> Iterator[Item]:
    """Stops at once, since all the rows of a file that is far too long would fill memory."""
    for number, row in enumerate(rows):
        if number == limit:
            raise UsageError(f"{path} has more rows than the limit of {limit:,}")
        yield row


def is_json(path: Path, text: str) -> bool:
    suffix = path.suffix.lower()
    looks_it = re.match(r'\s*(\{\s*"|\[\s*[{"])', text) is not None
    return suffix in (".json", ".jsonl", ".ndjson") or (looks_it and suffix not in (".csv", ".tsv"))


def json_values(path: Path, text: str) -> list[Any]:
    """The one value of a JSON file, or the many of JSON Lines."""
    decoder, blank = json.JSONDecoder(object_pairs_hook=_unique_keys), re.compile(r"\s*")
    values, at = [], 0
    try:
        while (at := blank.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            value, at = decoder.raw_decode(text, at)
            values.append(value)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    return values


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"one object has two values for {key!r}")
        found[key] = value
    return found


def json_table(
    path: Path, values: list[Any], known: Collection[str], default: str, limit: int = MAX_ROWS
) -> Table:
    """Records, parallel columns, or either under one key. A bare string goes under `default`."""
    items: Any = values[0] if len(values) == 1 else values
    if isinstance(items, dict):
        columns = {key: value for key, value in items.items() if plain_name(key) in known}
        lists = [value for value in items.values() if isinstance(value, list)]
        nested = [v for v in lists if v and isinstance(v[0], dict) and "role" not in v[0]]
        if len(nested) == 1 and all(value is nested[0] for value in columns.values()):
            items = nested[0]
        elif (
            columns
            and all(isinstance(value, list) for value in columns.values())
            and ("messages" not in map(plain_name, columns))
        ):
            if len({len(value) for value in columns.values()}) > 1:
                sizes = ", ".join(f"{key} has {len(value)}" for key, value in columns.items())
                raise UsageError(f"{path}: its lists differ in length ({sizes})")
            items = [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
    table = Table()
    items = items if isinstance(items, list) else [items]
    for number, item in enumerate(_at_most(limit, path, items), start=1):
        if isinstance(item, dict):
            table.rows[f"item {number}"] = {plain_name(k): value for k, value in item.items()}
        elif isinstance(item, str) or item is None:
            table.rows[f"item {number}"] = {default: item}
        else:
            raise UsageError(f"{path}, item {number}: expected text or an object")
    return table


def text_table(
    path: Path, text: str, known: Collection[str], default: str, limit: int = MAX_ROWS
) -> Table:
    """A table under a header that has a `known` name, or else one `default` value a line."""
    tabular = path.suffix.lower() in (".csv", ".tsv")
    header = _find_header(text, known, tabular)
    if header is None:
        table = Table()
        lines = _headless(path, text, known, table.skipped, limit) if tabular else _lines(text)
        table.rows = {
            f"line {line}": {default: cell} for line, cell in _at_most(limit, path, lines)
        }
        return table
    delimiter, header_line, names = header
    above = text.split("\n", header_line - 1)[:-1]
    titles = [n for n, line in enumerate(above, start=1) if line.strip(BLANK)]
    table = Table(skipped=[f"line {line}: above the header" for line in titles])
    for name in known:
        if names.count(name) > 1:
            raise UsageError(f"{path}, line {header_line}: two columns are named {name}")
    rows = (
        ((line, [cell]) for line, cell in _lone_cells(text, header_line))
        if len(names) == 1
        else _rows(path, text, delimiter, header_line)
    )
    width = max(index for index, name in enumerate(names, start=1) if name)
    for line, cells in _at_most(limit, path, rows):
        if any(cells[width:]):
            raise UsageError(
                f"{path}, line {line}: more cells than the header's {width}; "
                f"put a text that holds {delimiter!r} in double quotes"
            )
        if [plain_name(cell) for cell in cells[:width]] == names[:width]:
            table.skipped.append(f"line {line}: the header again")
        else:
            table.rows[f"line {line}"] = dict(zip(names, cells + [""] * width, strict=False))
    return table


def _lines(text: str) -> Iterator[tuple[int, str]]:
    numbered = enumerate(io.StringIO(text), start=1)
    return ((number, line.strip()) for number, line in numbered if line.strip())


def _rows(
    path: Path | None, text: str, delimiter: str, after: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """The rows that aren't empty, with the line that each starts on. No path: no complaints."""
    lines = islice(io.StringIO(text), after, None)
    # Unless it is strict, the reader takes all that follows an unclosed quote for one cell.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=bool(path))
    line = after + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, [cell.strip() for cell in cells]
            line = reader.line_num + after + 1
    except csv.Error:
        raise UsageError(
            f"{path}, line {line}: a quote is not closed, or text follows it; "
            'quote the whole cell, and write a quote inside it as ""'
        ) from None


def _find_header(
    text: str, known: Collection[str], tabular: bool
) -> tuple[str, int, list[str]] | None:
    """The delimiter, line and column names of the early row that names most known columns."""
    best, found = (0, 0, 0), None
    for delimiter in DELIMITERS:
        early = islice(_rows(None, text[:SAMPLE], delimiter), HEADER_WITHIN)
        for index, (line, cells) in enumerate(early):
            names = [plain_name(cell) for cell in cells]
            hits = sum(name in known for name in names)
            # In plain text, a lone word further down is somebody's prompt.
            enough = 1 if tabular or (index == 0 and (len(cells) == 1 or delimiter == "\t")) else 2
            terse = all(len(cell.split()) <= 5 for cell in cells)
            if hits >= enough and terse and (hits, len(names), -line) > best:
                best, found = (hits, len(names), -line), (delimiter, line, names)
    return found


def _lone_cells(text: str, after: int = 0) -> Iterator[tuple[int, str]]:
    """One column: a quoted cell is unquoted, and any other line is taken whole, commas and all."""
    line, body = after + 1, "".join(text.split("\n", after)[after:])
    for found in re.finditer(r' *"((?:[^"]|"")*+)" *(?:\n|\Z)|([^\n]*)(?:\n|\Z)', body):
        cell = found[2] if found[1] is None else found[1].replace('""', '"')
        if cell.strip(DELIMITERS + " "):
            yield line, cell.strip()
        line += found[0].count("\n")


def _headless(
    path: Path, text: str, known: Collection[str], skipped: list[str], limit: int
) -> list[tuple[int, str]]:
    """A CSV file without a header is one column, and is refused if it looks like more."""
    for delimiter in DELIMITERS:
        rows = [row for _, row in _rows(None, text[:SAMPLE], delimiter)]
        mark = re.escape(delimiter)
        if sum(row[-1] == "" for row in rows) > len(rows) / 2:  # a spreadsheet's empty columns
            text = re.sub(rf"(?m)(?:{mark} *)+$", "", text)
        wide = sum(any(row[1:]) for row in rows)
        # Prose has a space after its commas, and a table seldom has.
        tight = sum(bool(re.search(rf"{mark}\S", line)) for _, line in _lines(text[:SAMPLE]))
        if rows and (wide == len(rows) or min(wide, tight) > max(1, len(rows) / 2)):
            raise UsageError(
                f"{path} seems to have columns, but no header names one that is known: "
                f"add a header with names such as {', '.join(list(known)[:3])}, "
                "or save one text a line as .txt"
            )
    # A spreadsheet splits a line at an unquoted comma, and may then quote both parts.
    cells = list(_at_most(limit, path, _lone_cells(re.sub(r'(?<=[^"\n])","(?= )', ",", text))))
    notes = takewhile(lambda cell: re.match(r"#|sep=.?$", cell[1]), cells)
    start = len(list(notes))
    skipped += [f"line {line}: a note above the rows" for line, _ in cells[:start]]
    end = start + _title_rows(cells[start:], text.split("\n"))
    skipped += [f"line {line}: a title, set apart from the rows" for line, _ in cells[start:end]]
    return cells[end:]


def _title_rows(cells: list[tuple[int, str]], lines: list[str]) -> int:
    """How many rows stand above the list's only gap, if they are few and more follow it."""
    before = (lines[line - 2] for line, _ in cells[1:])
    gaps = [index for index, above in enumerate(before, start=1) if not above.strip(BLANK)]
    return gaps[0] if len(gaps) == 1 and gaps[0] <= TITLE_ROWS < len(cells) - gaps[0] else 0
