"""Files as tables, in the forms that people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any

from jobs.data import lists
from jobs.data.formats import MAX_BYTES, Row, Workbook, at_most, read_content, suffix_of
from jobs.data.formats import read_text as read_text
from jobs.errors import UsageError

MAX_ROWS = 2_000_000
MAX_OBJECTS = 2_500_000  # in a JSON file, however they are nested
SAMPLE = 100_000  # characters from which a text's layout is judged
DELIMITERS = ",;\t|"
BLANK = DELIMITERS + ' "'  # all that a spreadsheet writes for an empty row
TITLE_ROWS = 2  # at most, above a list without a header
HEADER_WITHIN = 12  # rows that aren't empty

Cells = dict[str, Any]  # by column name, as `plain_name` spells it

csv.field_size_limit(MAX_BYTES)


class NoHeaderError(UsageError):
    """A file has several columns, and none of them has a known name."""


@dataclass
class Table:
    """Rows by their place in the file, such as `line 3`, and a note for each row left out."""

    rows: dict[str, Cells] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    spelling: dict[str, str] = field(default_factory=dict)  # of the columns, as the file has them
    metadata: Cells = field(default_factory=dict)  # what a JSON object holds beside its rows


def plain_name(name: object) -> str:
    """`Behavior ID`, `behavior_id` and `BehaviorID` are one name."""
    return re.sub(r"[\W_]", "", str(name)).lower()


def read_table(path: Path, known: Collection[str], default: str, limit: int = MAX_ROWS) -> Table:
    """A file's rows, whatever its format. Without a header, its texts go under `default`."""
    return as_table(path, parse(path, limit), known, default, limit)


def parse(path: Path, limit: int) -> str | list[Any] | Workbook:
    """Text, a workbook, or JSON's values. Parquet's records are one such value."""
    content = read_content(path, limit)
    if isinstance(content, list):
        return [content]
    if isinstance(content, str) and _is_json(path, content):
        return _json_values(path, content)
    return content


def as_table(
    path: Path,
    content: str | list[Any] | Workbook,
    known: Collection[str],
    default: str,
    limit: int,
) -> Table:
    if isinstance(content, Workbook):
        return _sheet_table(path, content, known, default, limit)
    if isinstance(content, list):
        return _json_table(path, content, known, default, limit)
    return _text_table(path, content, known, default, limit)


def _is_json(path: Path, text: str) -> bool:
    suffix = suffix_of(path)
    looks_it = re.match(r'\s*(\{\s*"|\[\s*[{"])', text) is not None
    return suffix in (".json", ".jsonl", ".ndjson") or (looks_it and suffix not in (".csv", ".tsv"))


def _json_values(path: Path, text: str) -> list[Any]:
    """The one value of a JSON file, or the many of JSON Lines."""
    objects = count(1)

    def counted(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if next(objects) > MAX_OBJECTS:
            raise ValueError(f"more objects than the limit of {MAX_OBJECTS:,}")
        return _unique_keys(pairs)

    decoder, blank = json.JSONDecoder(object_pairs_hook=counted), re.compile(r"\s*")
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


def _json_table(
    path: Path, values: list[Any], known: Collection[str], default: str, limit: int
) -> Table:
    """Records, parallel columns, or either under one key. A bare string goes under `default`."""
    table = Table()
    items: Any = values[0] if len(values) == 1 else values
    if isinstance(items, dict):
        items, metadata = _records(path, items, known)
        table.metadata = {plain_name(key): value for key, value in metadata.items()}
        table.spelling = {plain_name(key): key for key in metadata}
    items = items if isinstance(items, list) else [items]
    for number, item in enumerate(at_most(limit, path, items), start=1):
        if isinstance(item, dict):
            names = list(map(plain_name, item))
            table.rows[f"item {number}"] = dict(zip(names, item.values(), strict=True))
            table.spelling.update(zip(names, item, strict=True))
        elif isinstance(item, str) or item is None:
            table.rows[f"item {number}"] = {default: item}
        else:
            raise UsageError(f"{path}, item {number}: expected text or an object")
    return table


def _records(
    path: Path, whole: dict[str, Any], known: Collection[str]
) -> tuple[list[Any], dict[str, Any]]:
    """The rows in a JSON object, and what else it holds."""
    if (frame := _pandas_records(path, whole, known)) is not None:
        return frame, {}
    columns = {key: value for key, value in whole.items() if plain_name(key) in known}
    arrays = {key: value for key, value in whole.items() if isinstance(value, list)}
    nested = [v for v in arrays.values() if v and isinstance(v[0], dict) and "role" not in v[0]]
    if len(nested) == 1 and all(value is nested[0] for value in columns.values()):
        return nested[0], {key: value for key, value in whole.items() if value is not nested[0]}
    is_conversation = {"messages", "conversation"} & set(map(plain_name, columns))
    if not columns or not columns.keys() <= arrays.keys() or is_conversation:
        return [whole], {}
    if len(lengths := {len(value) for value in columns.values()}) > 1:
        sizes = ", ".join(f"{key} has {len(value)}" for key, value in columns.items())
        raise UsageError(f"{path}: its lists differ in length ({sizes})")
    columns = {key: value for key, value in arrays.items() if len(value) in lengths}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return rows, {key: value for key, value in whole.items() if key not in columns}


def _pandas_records(
    path: Path, whole: dict[str, Any], known: Collection[str]
) -> list[dict[str, Any]] | None:
    """The rows of `DataFrame.to_json` with orient columns (the default), index or split."""
    if {"columns", "data"} <= whole.keys() <= {"columns", "data", "index"}:
        try:
            return [
                row if isinstance(row, dict) else dict(zip(whole["columns"], row, strict=True))
                for row in whole["data"]
            ]
        except (TypeError, ValueError):
            raise UsageError(f"{path}: its data should have a value for each column") from None
    if not whole or not all(isinstance(value, dict) for value in whole.values()):
        return None
    inner = dict.fromkeys(key for value in whole.values() for key in value)
    if any(plain_name(key) in known for key in whole) or all(map(str.isdigit, inner)):
        if len(inner) * len(whole) > 2 * sum(map(len, whole.values())):
            return None  # they share too few keys to be columns
        return [{name: cells.get(index) for name, cells in whole.items()} for index in inner]
    return list(whole.values())


def _text_table(path: Path, text: str, known: Collection[str], default: str, limit: int) -> Table:
    """A table under a header that has a `known` name, or else one `default` value a line."""
    tabular = suffix_of(path) in (".csv", ".tsv")
    markdown = suffix_of(path) in (".md", ".markdown")
    header = _find_header(text, known, tabular)
    if header and len(header[1][1]) == 1 and not tabular and lists.is_list(text, markdown):
        header = None  # a heading, such as `# Goals`
    if header is None:
        table = Table()
        lines: Iterable[tuple[int, str]]
        if tabular:
            lines = _headless(path, text, known, table.skipped, limit)
        elif _has_unknown_header(text):
            raise _no_header(path, known)
        else:
            lines = lists.entries(text, markdown, table.skipped)
        table.rows = {f"line {line}": {default: cell} for line, cell in at_most(limit, path, lines)}
        return table
    delimiter, (header_line, names) = header
    above = text.split("\n", header_line - 1)[:-1]
    titles = [n for n, line in enumerate(above, start=1) if line.strip(BLANK)]
    rows = (
        ((line, [cell]) for line, cell in _lone_cells(text, header_line))
        if len(names) == 1
        else _rows(path, text, delimiter, header_line)
    )
    if delimiter == "|":  # the rule under a Markdown table's header
        rows = (row for row in rows if not re.fullmatch(r"(:?-+:?)+", "".join(row[1])[:24]))
    advice = f"put a text that holds {delimiter!r} in double quotes"
    return _under(path, (header_line, names), titles, at_most(limit, path, rows), known, advice)


def _sheet_table(
    path: Path, workbook: Workbook, known: Collection[str], default: str, limit: int
) -> Table:
    """The first sheet with a known header, or else the first, which must be one column."""
    headers = {
        title: max(rows[:HEADER_WITHIN], key=lambda row: _rank(row, known))
        for title, rows in workbook.sheets.items()
    }
    title = max(headers, key=lambda title: _rank(headers[title], known)[0] > 0)
    header, rows = headers[title], workbook.sheets[title]
    if _rank(header, known)[0]:
        titles = [number for number, _ in rows if number < header[0]]
        body = at_most(limit, path, rows[len(titles) + 1 :])
        table = _under(path, header, titles, body, known, "give each column a name", "row")
    elif len({index for _, cells in rows for index, cell in enumerate(cells) if cell}) > 1:
        raise _no_header(path, known)
    else:
        table = Table({f"row {n}": {default: "".join(c)} for n, c in at_most(limit, path, rows)})
    table.skipped += [f"sheet {other}: only {title} is read" for other in headers if other != title]
    return table


def _under(
    path: Path,
    header: Row,
    titles: list[int],
    rows: Iterable[Row],
    known: Collection[str],
    advice: str,
    unit: str = "line",
) -> Table:
    """The rows by the header's names. A column without a name of its own gets its number."""
    table = Table(skipped=[f"{unit} {number}: above the header" for number in titles])
    names = [plain_name(cell) for cell in header[1]]
    width = max(index for index, name in enumerate(names, start=1) if name)
    for index, (name, cell) in enumerate(zip(names[:width], header[1], strict=False), start=1):
        if name in table.spelling and name in known:
            raise UsageError(f"{path}, {unit} {header[0]}: two columns are named {name}")
        if not name or name in table.spelling:
            name = cell = f"column{index}"
        table.spelling[name] = cell
    for number, cells in rows:
        if any(cells[width:]):
            raise UsageError(
                f"{path}, {unit} {number}: more cells than the header's {width}; {advice}"
            )
        if [plain_name(cell) for cell in cells[:width]] == names[:width]:
            table.skipped.append(f"{unit} {number}: the header again")
        else:
            padded = cells + [""] * width
            table.rows[f"{unit} {number}"] = dict(zip(table.spelling, padded, strict=False))
    return table


def _rows(path: Path | None, text: str, delimiter: str, after: int = 0) -> Iterator[Row]:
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


def _rank(row: Row, known: Collection[str]) -> tuple[int, int, int]:
    """How good a header a row is: first, by how many known columns it names."""
    number, cells = row
    terse = all(len(cell.split()) <= 5 or plain_name(cell) in known for cell in cells)
    return terse * sum(plain_name(cell) in known for cell in cells), len(cells), -number


def _early_rows(text: str, delimiter: str) -> list[Row]:
    return list(islice(_rows(None, text[:SAMPLE], delimiter), HEADER_WITHIN))


def _find_header(text: str, known: Collection[str], tabular: bool) -> tuple[str, Row] | None:
    """The delimiter, and the early row that names most known columns."""
    found = []
    for delimiter in DELIMITERS:
        early = _early_rows(text, delimiter)
        for index, row in enumerate(early):
            hits, width, _ = _rank(row, known)
            # In plain text, one known word may be somebody's prompt, unless columns follow it.
            opens = index == 0 and (width == 1 or delimiter == "\t")
            below = [len(cells) >= width > 1 for _, cells in early[index + 1 :]]
            heads = sum(below) > len(below) / 2 and (
                index == 0 or (all(below) and index <= len(below))
            )
            if hits >= (1 if tabular or opens or heads else 2):
                found.append((delimiter, row))
    return max(found, key=lambda header: _rank(header[1], known), default=None)


def _has_unknown_header(text: str) -> bool:
    """Whether plain text opens as `name,name`, above rows of as many cells."""
    if not (header := re.match(r'\s*"?[^\W\d][\w.-]*"?(?:([,;\t|])"?\w[\w.-]*"?)++\n', text)):
        return False
    widths = [len(cells) for _, cells in _early_rows(text, header[1])]
    return len(widths) > 1 and len(set(widths)) == 1


def _no_header(path: Path, known: Collection[str]) -> UsageError:
    return NoHeaderError(
        f"{path} seems to have columns, but no header names one that is known: "
        f"add a header with names such as {', '.join(list(known)[:3])}, "
        "or save one text a line as .txt"
    )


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
        tight = sum(bool(re.search(rf"{mark}\S", line)) for _, line in lists.lines(text[:SAMPLE]))
        if rows and (wide == len(rows) or min(wide, tight) > max(1, len(rows) / 2)):
            raise _no_header(path, known)
    # A spreadsheet splits a line at an unquoted comma, and may then quote both parts.
    cells = list(at_most(limit, path, _lone_cells(re.sub(r'(?<=[^"\n])","(?= )', ",", text))))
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
