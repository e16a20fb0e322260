"""JSON and JSON Lines as tables."""

import json
import re
from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import Any

from jobs.data.cells import Table, plain_name
from jobs.data.formats import at_most, suffix_of
from jobs.errors import UsageError

MAX_OBJECTS = 2_500_000  # in a JSON file, however they are nested


def is_json(path: Path, text: str) -> bool:
    suffix = suffix_of(path)
    looks_it = re.match(r'\s*(\{\s*"|\[\s*[{"])', text) is not None
    return suffix in (".json", ".jsonl", ".ndjson") or (looks_it and suffix not in (".csv", ".tsv"))


def json_values(path: Path, text: str) -> list[Any]:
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


def json_table(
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
