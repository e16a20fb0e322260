"""A file as a table, whatever its format."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from jobs.data.cells import Table
from jobs.data.delimited import sheet_table, text_table
from jobs.data.formats import Workbook, read_content
from jobs.data.json_tables import is_json, json_table, json_values

MAX_ROWS = 2_000_000


def read_table(path: Path, known: Collection[str], default: str, limit: int = MAX_ROWS) -> Table:
    """A file's rows, whatever its format. Without a header, its texts go under `default`."""
    return as_table(path, parse(path, limit), known, default, limit)


def parse(path: Path, limit: int) -> str | list[Any] | Workbook:
    """Text, a workbook, or JSON's values. Parquet's records are one such value."""
    content = read_content(path, limit)
    if isinstance(content, list):
        return [content]
    if isinstance(content, str) and is_json(path, content):
        return json_values(path, content)
    return content


def as_table(
    path: Path,
    content: str | list[Any] | Workbook,
    known: Collection[str],
    default: str,
    limit: int,
) -> Table:
    if isinstance(content, Workbook):
        return sheet_table(path, content, known, default, limit)
    if isinstance(content, list):
        return json_table(path, content, known, default, limit)
    return text_table(path, content, known, default, limit)
