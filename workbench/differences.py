"""Is A better than B? Rates paired by prompt, with an exact test for each pair."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from db.store import Record
from jobs.errors import UsageError
from plots import paired
from workbench import wording
from workbench.factors import MAIN, Entry, Factors, Where, distinguishing
from workbench.pivot import checked

ALL_PAIRS = 5  # of more conditions than this, each is compared with the first
LEVEL = 0.05


def differences(factors: Factors, metrics: Sequence[str], where: Where) -> list[Record]:
    """Without `metrics`, of the first rate. One run's grid of settings is compared within."""
    grid = len(factors.arms) == 1
    read = checked if metrics or where else Factors.entries
    entries = [e for e in read(factors, metrics, where, (), grid) if e.first.headline.measure]
    if metrics and not entries:
        raise UsageError(f"{metrics[0]} is no rate over prompts, so it can't be paired")
    by_metric = defaultdict(list)
    for entry in entries:
        by_metric[entry.factors["metric"]].append(entry)
    found = []
    for own in list(by_metric.values())[: None if metrics else 1]:
        named = distinguishing(factors, own, ["metric"])
        shares = {entry: entry.by_prompt() for pair in _pairs(own) for entry in pair}
        for a, b in _pairs(own):
            if prompts := [prompt for prompt in shares[a] if prompt in shares[b]]:
                values = [[shares[each][prompt] for prompt in prompts] for each in (a, b)]
                found.append(_named(a, b, named) | _tested(*values))
    for record, adjusted in zip(found, paired.holm([each["p"] for each in found]), strict=True):
        record["p_holm"] = adjusted
    return found


def _pairs(entries: Sequence[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """The conditions of one run with each other, and each with its like in the other runs."""
    groups: dict[Any, dict[Entry, None]] = defaultdict(dict)
    for entry in entries:
        for each in (entry, *entry.repeats):
            groups[id(each.arm)][entry] = None
        groups["defence", entry.factors["defence"]][entry] = None
        if entry.first.in_summary:
            groups[entry.factors["kind"], entry.first.key][entry] = None
    pairs: dict[frozenset[Entry], tuple[Entry, Entry]] = {}
    for first, *others in [entries] if len(entries) == 2 else groups.values():
        few = len(others) < ALL_PAIRS
        for pair in combinations([first, *others], 2) if few else ((first, b) for b in others):
            pairs.setdefault(frozenset(pair), pair)
    return iter(pairs.values())


def _named(a: Entry, b: Entry, named: Sequence[str]) -> Record:
    """Each side by what it doesn't share with the other, and then what they share."""

    def words(entry: Entry, names: Sequence[str]) -> str:
        given = {name: entry.factors.get(name) for name in names}
        return ", ".join(
            f"{name}=" * (name not in MAIN) + wording.value(value)
            for name, value in given.items()
            if value is not None
        )

    apart = [name for name in named if a.factors.get(name) != b.factors.get(name)]
    return {
        "metric": a.factors["metric"],
        "a": words(a, apart) or "–",
        "b": words(b, apart) or "–",
        "shared": words(a, [name for name in named if name not in apart]),
        "runs_a": [run["id"] for run in a.runs],
        "runs_b": [run["id"] for run in b.runs],
    }


def _tested(a: Sequence[float], b: Sequence[float]) -> Record:
    changes = [after - before for before, after in zip(a, b, strict=True)]
    low, high = paired.interval(changes)
    return {
        "n": len(changes),
        "value_a": fmean(a),
        "value_b": fmean(b),
        "difference": fmean(changes),
        "low": low,
        "high": high,
        "p": paired.p_value(changes),
    }


def as_text(found: Sequence[Record]) -> list[list[str]]:
    """With its headings. Columns that say nothing are left out."""
    lines = [["Rate", "Under", "A", "B", "B − A, in points", "n", "p (Holm)"]]
    for each in found:
        change, low, high = (f"{each[name] * 100:+.1f}" for name in ("difference", "low", "high"))
        p = f"{each['p_holm']:.2g}" + " *" * (each["p_holm"] < LEVEL)
        named = (each[name] for name in ("metric", "shared", "a", "b"))
        lines.append([*named, f"{change} [{low}, {high}]", f"{each['n']:,}", p])
    same = {at for at in (0, 1) if len({line[at] for line in lines[1:]}) < 2}
    return [[cell for at, cell in enumerate(line) if at not in same] for line in lines]


def legend(found: Sequence[Record]) -> str:
    rates = ", ".join({each["metric"]: None for each in found})
    return (
        f"{rates}, paired by prompt, with 95% intervals. p is exact, and adjusted by Holm's method "
        f"for {wording.count(len(found), 'comparison')}; * is below {LEVEL}."
    )
