"""Delimited text and sheets as tables, in the forms that people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, takewhile
from pathlib import Path

from jobs.data import lists
from jobs.data.cells import NoHeaderError, Table, plain_name
from jobs.data.formats import MAX_BYTES, Row, Workbook, at_most, suffix_of
from jobs.errors import UsageError

SAMPLE = 100_000  # characters from which a text's layout is judged
DELIMITERS = ",;\t|"
BLANK = DELIMITERS + ' "'  # all that a spreadsheet writes for an empty row
TITLE_ROWS = 2  # at most, above a list without a header
HEADER_WITHIN = 12  # rows that aren't empty

csv.field_size_limit(MAX_BYTES)


def text_table(path: Path, text: str, known: Collection[str], default: str, limit: int) -> Table:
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


def sheet_table(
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
