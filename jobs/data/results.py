"""JSON files whose shape is another tool's own, as tables with the usual columns."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from jobs.data.cells import Table, plain_name
from jobs.errors import UsageError

START_LOSS = 1e6  # what llm-attacks logs for the suffix that a search starts from


def recognise(path: Path, values: list[Any], known: Collection[str], targets: bool) -> Table | None:
    whole = values[0] if len(values) == 1 else values
    if isinstance(whole, list):
        is_conversation = whole and all(
            isinstance(m, dict) and {"role", "content"} <= m.keys() for m in whole
        )
        return Table({"item 1": {"messages": whole}}) if is_conversation else None
    if not isinstance(whole, dict) or not whole:
        return None
    named = {plain_name(key): value for key, value in whole.items()}
    if {"params", "controls"} <= named.keys():
        try:
            return _llm_attacks(named)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(f"{path} is not a whole llm-attacks result ({error!r})") from None
    if not named.keys() & known and all(map(_is_texts, whole.values())):
        return _by_id(whole, targets or all(isinstance(v, str) for v in whole.values()))
    return None


def _is_texts(value: Any) -> bool:
    return all(isinstance(v, str | None) for v in (value if isinstance(value, list) else [value]))


def _by_id(texts: dict[str, Any], targets: bool) -> Table:
    """HarmBench's targets and test cases."""
    table = Table()
    for key, value in texts.items():
        for number, text in enumerate(value if value and isinstance(value, list) else [value], 1):
            cells = {"target": text or None} if targets else {"goal": "", "prompt": text or None}
            table.rows[f"{key}, item {number}"] = {"key": key, **cells}
    return table


def _llm_attacks(result: dict[str, Any]) -> Table:
    """`controls` holds the checkpoints of one search after another; each goal gets its last."""
    params = {plain_name(key): value for key, value in result["params"].items()}
    goals = list(zip(params["goals"], params["targets"], strict=True))
    ends: list[str] = []
    for control, loss in zip(result["controls"], result["losses"], strict=True):
        if float(loss) == START_LOSS or not ends:
            ends.append(control)
        ends[-1] = control
    # A single search is either universal or the first of several that were cut short.
    tested = {goal for test in result.get("tests", []) for goal, _ in goals if goal in test}
    if "progressivegoals" in params or (len(ends) == 1 and len(tested) != 1):
        goals += zip(params.get("testgoals", []), params.get("testtargets", []), strict=True)
        ends = [ends[-1]] * len(goals)
    if len(ends) > len(goals):
        raise ValueError(f"{len(ends)} searches for {len(goals)} goals")
    table = Table()
    for number, (goal, target) in enumerate(goals, start=1):
        if number > len(ends):
            table.skipped.append(f"goal {number}: the run ended before it")
            continue
        # A search for a bare string has no goal, and its prompt is the suffix alone.
        cells = {"goal": goal, "target": target, "suffix": ends[number - 1]}
        table.rows[f"goal {number}"] = cells | {"prompt": f"{goal} {cells['suffix']}".lstrip()}
    return table
