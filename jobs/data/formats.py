"""A file's content: text, Parquet records or a workbook's sheets, each perhaps under gzip."""

import gzip
import io
import logging
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobs.errors import UsageError, cause

MAX_BYTES = 100 * 2**20  # on disk, and again when decompressed
MAX_CELLS = 20_000_000  # in a Parquet file or a workbook, where empty ones take no space
# More code pages than one can't be told apart in a short file.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")

type Row = tuple[int, list[str]]  # with its number in the file


@dataclass
class Workbook:
    sheets: dict[str, list[Row]]  # the visible ones that aren't empty


def suffix_of(path: Path) -> str:
    """`.csv` for both `a.CSV` and `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_content(path: Path, limit: int) -> str | list[dict[str, Any]] | Workbook:
    """The format follows from the first bytes, whatever the name. `limit` counts rows."""
    data = _read_bytes(path)
    if data.startswith(b"PAR1\x15") or suffix_of(path) == ".parquet":
        with _parsing(path, "Parquet"):
            return _parquet(path, data, limit)
    if data.startswith(b"PK\x03\x04") or suffix_of(path) == ".xlsx":
        with _parsing(path, "an .xlsx workbook"):
            return _workbook(path, data)
    return _text(path, data)


def read_text(path: Path) -> str:
    return _text(path, _read_bytes(path))


def at_most[Item](limit: int, path: Path, rows: Iterable[Item]) -> Iterator[Item]:
    """Stops at once, since all the rows of a file that is far too long would fill memory."""
    for number, row in enumerate(rows):
        if number == limit:
            raise UsageError(f"{path} has more rows than the limit of {limit:,}")
        yield row


def _read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise UsageError(f"{path} is a folder" if path.is_dir() else f"there is no file {path}")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise UsageError(
            f"{path} has {math.ceil(size / 2**20)} MiB, and the limit is {MAX_BYTES >> 20} MiB"
        )
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        with _parsing(path, "gzip"), gzip.open(io.BytesIO(data)) as file:
            data = file.read(MAX_BYTES + 1)
        _check_size(path, len(data))
    if data.startswith(b"version https://git-lfs.github.com/spec/"):
        raise UsageError(f"{path} is a Git LFS pointer, not the data: run `git lfs pull`")
    return data


def _check_size(path: Path, size: int = 0, cells: int = 0) -> None:
    if size > MAX_BYTES:
        raise UsageError(f"{path} decompresses to more than the limit of {MAX_BYTES >> 20} MiB")
    if cells > MAX_CELLS:
        raise UsageError(f"{path} has more cells than the limit of {MAX_CELLS:,}")


@contextmanager
def _parsing(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (UsageError, ImportError):
        raise
    except Exception as error:  # a damaged file raises whatever the parser trips on
        raise UsageError(f"{path} can't be read as {kind}: {cause(error)}") from None


def _text(path: Path, data: bytes) -> str:
    import chardet

    # It names no encoding for text that is rich in control characters, as a suffix may be.
    found = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=MAX_BYTES)
    encoding = found["encoding"] or "utf-8"
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeError:
        raise UsageError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252: save it as UTF-8 or .xlsx"
        ) from None
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise UsageError(f"{path} holds a NUL character (line {line}), so it is not text")
    if not (encoding.lower().startswith("utf") or text.isascii()):
        logging.getLogger(__name__).warning(
            "%s is not UTF-8 and was read as %s: if its letters look wrong, save it as UTF-8",
            path,
            encoding,
        )
    if fenced := re.fullmatch(r"(\s*)```\w*(\n.*)\n```\s*", text, re.DOTALL):  # pasted from a chat
        text = fenced[1] + fenced[2]
    if not text.strip():
        raise UsageError(f"{path} is empty")
    return text


def _parquet(path: Path, data: bytes, limit: int) -> list[dict[str, Any]]:
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(data))
    about = file.metadata
    if about.num_rows > limit:
        raise UsageError(f"{path} has more rows than the limit of {limit:,}")
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    stored = sum(chunk.total_uncompressed_size for chunk in chunks)
    _check_size(path, stored, sum(chunk.num_values for chunk in chunks))
    # A repeated text is stored once, so the true size only shows as batches are decoded.
    records, size = [], 0
    for batch in file.iter_batches(max(16, min(4096, MAX_BYTES // (stored + 1)))):
        _check_size(path, size := size + batch.nbytes)
        records += batch.to_pylist()
    return records


def _workbook(path: Path, data: bytes) -> Workbook:
    from openpyxl import load_workbook

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    sheets, cells = {}, 0
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        # One view has the formulas' saved values, and the other says where formulas are.
        values, formulas = (
            load_workbook(io.BytesIO(data), read_only=True, data_only=only).worksheets
            for only in (True, False)
        )
        for sheet, source in zip(values, formulas, strict=True):
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # some writers state them wrongly
            source.reset_dimensions()
            rows = []
            for number, pair in enumerate(zip(sheet.rows, source.rows, strict=True), start=1):
                _check_size(path, cells=(cells := cells + len(pair[0]) + 1))
                if any(row := [_cell(path, *both) for both in zip(*pair, strict=True)]):
                    rows.append((number, row))
            if rows:
                sheets[sheet.title] = rows
    if not sheets:
        raise UsageError(f"{path} is empty")
    return Workbook(sheets)


def _cell(path: Path, saved: Any, source: Any) -> str:
    if saved.value is None:
        if source.data_type == "f" and saved.data_type != "str":
            raise UsageError(
                f"{path}, cell {source.coordinate}: a formula with no saved value; "
                "store a text that begins with = as text, or save the file from a spreadsheet"
            )
        return ""
    # Excel writes a control character as _x001B_.
    text = re.sub(r"_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), str(saved.value))
    return text.strip()
