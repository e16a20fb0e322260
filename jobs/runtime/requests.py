"""What a user asks to queue, and the TOML files that say it."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jobs.errors import UsageError
from jobs.experiments import experiment, registered
from jobs.experiments.settings import Settings
from jobs.runtime.toml import BACKSLASH, read_toml

MAX_RUNS = 10_000  # queued at once


@dataclass
class Request:
    """One run, or with a sweep one for each combination. Its paths are absolute."""

    kind: str
    settings: dict[str, Any]
    preset: str | None = None
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    after: list[int | str] = field(default_factory=list)  # ids, or names of earlier requests
    priority: int = 0
    label: str = ""
    group: str = ""
    name: str = ""  # by which a later request can say run:NAME
    reuse: int | None = None  # a run whose stored input files serve this one too


OWN_KEYS = {"preset": str, "priority": int, "label": str, "group": str, "name": str}


def request(kind: str, *layers: tuple[Mapping[str, Any], Path]) -> Request:
    """Merge tables, each with the folder that its paths start from. Later ones win."""
    settings = experiment(kind).settings
    merged = Request(kind, {})
    for table, folder in layers:
        values = dict(table)
        _check_keys(values, settings)
        if values.pop("kind", kind) != kind:
            raise UsageError(f"kind: these are settings for {table['kind']}, not for {kind}")
        for key, type_ in OWN_KEYS.items():
            if (value := values.pop(key, None)) is not None:
                if not isinstance(value, type_) or isinstance(value, bool):
                    raise UsageError(
                        f"{key}: should be {'text' if type_ is str else 'a whole number'}"
                    )
                setattr(merged, key, value)
        after = values.pop("after", None) or []
        merged.after += after if isinstance(after, list | tuple) else [after]
        sweep = values.pop("sweep", None) or {}
        if not isinstance(sweep, Mapping):
            raise UsageError("sweep: should be a table, such as { seed = [1, 2, 3] }")
        own = settings.anchored(values, folder)
        merged.settings |= own
        merged.sweep = {key: items for key, items in merged.sweep.items() if key not in own}
        for key, items in sweep.items():
            name = key.replace("-", "_")
            each = (merged.settings | {name: item} for item in _sweep_values(key, items))
            merged.sweep[name] = [settings.anchored(one, folder)[name] for one in each]
    check_priority(merged.priority)
    return merged


def _check_keys(values: Mapping[str, Any], settings: type[Settings]) -> None:
    """Slips that would otherwise pass unseen, or get a message that misleads."""
    if isinstance(values.get("run"), list):
        raise UsageError("this file has [[run]] tables: queue it with `workbench night`")
    for key, value in values.items():
        if "-" in key and key.replace("-", "_") in values:
            raise UsageError(f"{key}: is set twice, once spelt with _")
        named = settings.names(key) or settings.registry(key)
        if named and isinstance(value, str) and re.search(r"[\t\n\r\f\x08]", value):
            raise UsageError(f"{key}: a \\ in {value!r} was read as an escape: {BACKSLASH}")


def check_priority(priority: int) -> None:
    if abs(priority) > 10**9:
        raise UsageError("priority: should be between -1000000000 and 1000000000")


def _sweep_values(key: str, given: Any) -> list[Any]:
    """A list, `A,B` with CSV's quoting, or `FIRST..LAST`."""
    if isinstance(given, str):
        if ends := re.fullmatch(r"(\d{1,18})\.\.(\d{1,18})", given.strip()):
            given = range(int(ends[1]), int(ends[2]) + 1)
        else:
            lines = csv.reader(given.splitlines(keepends=True), skipinitialspace=True)
            given = [item for line in lines for item in line if item]
    if not isinstance(given, list | tuple | range) or not 0 < len(given) <= MAX_RUNS:
        raise UsageError(f"sweep {key}: should be a list of 1 to {MAX_RUNS:,} values")
    return list(given)


def read_night(path: Path) -> list[Request]:
    """`[[run]]` tables, with `[defaults]` for each run whose kind has that setting."""
    night, folder = read_toml(path)
    tables, defaults = night.pop("run", None), night.pop("defaults", {})
    group = night.pop("group", path.stem)
    tables = [tables] if isinstance(tables, dict) else tables  # [run], where there is only one
    if not tables and (near := [key for key in night if key.lower() in ("run", "runs")]):
        raise UsageError(f"{path}: each run starts with [[run]], and not [[{near[0]}]]")
    if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
        raise UsageError(f"{path} has no [[run]] tables; give one run's settings with --config")
    if night or not isinstance(defaults, dict):
        key = next(iter(night), "defaults")
        if isinstance(night.get(key), dict):
            raise UsageError(f"{path}: the tables are [defaults] and [[run]], and not {key}")
        raise UsageError(f"{path}: {key} belongs under [defaults] or in a [[run]]")
    requests, unused = [], set(defaults)
    for number, table in enumerate(tables, start=1):
        try:
            if not (kind := str(table.get("kind", ""))):
                raise UsageError(f"it needs a kind, one of {', '.join(registered())}")
            known = {*experiment(kind).settings.model_fields, "preset", "priority"}
            shared = {k: v for k, v in defaults.items() if k.replace("-", "_") in known}
            requests.append(request(kind, ({"group": group, **shared}, folder), (table, folder)))
        except UsageError as error:
            raise UsageError(f"{path}, run {table.get('name', number)}: {error}") from None
        unused -= shared.keys()
    if unused:
        raise UsageError(f"{path}: no run has the setting {min(unused)}, given under [defaults]")
    return requests
