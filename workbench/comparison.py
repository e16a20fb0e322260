"""Setting runs side by side: which are seeds of one experiment, what differs, and the results."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from db.store import Record
from jobs import experiments
from jobs.data.hub import ModelSource
from plots.text import clip, number
from workbench import wording
from workbench.naming import ShortNames

Lookup = Callable[[int], Record | None]
_REFERENCE = re.compile(r"run:([0-9]{1,18})(/.*)?")
_PINNED = re.compile(r"@[0-9a-f]{40}$")
MAX_NAME = 48
VERSION = "version of"


@dataclass
class Arm:
    """Runs that differ only in seed."""

    name: str
    runs: list[Record]
    settings: Record  # those in which it differs from another arm of its kind

    def seed_names(self, alone: bool) -> list[str]:
        """A name for each run. An arm that is `alone` needs none of its own in them."""
        if len(self.runs) == 1:
            return [self.name]
        seeds = [run["settings"]["seed"] for run in self.runs]
        distinct = len(set(seeds)) == len(seeds)
        own = [f"seed {s}" for s in seeds] if distinct else [f"run {r['id']}" for r in self.runs]
        return own if alone else [f"{self.name}, {each}" for each in own]


def _identity(run: Record, lookup: Lookup) -> tuple[Record, tuple[int, ...]]:
    """All that decides a run but for seeds, and those seeds. A run that it builds on counts too."""
    settings = dict(run["settings"])
    if known := experiments.lookup(run["kind"]):  # a setting may be newer than the run
        fields = known.settings.model_fields
        settings |= {
            name: f.default
            for name, f in fields.items()
            if name not in settings and not f.is_required()
        }
    seeds = [settings.pop("seed")]
    for name, given in settings.items():
        if isinstance(given, str) and given in run["inputs"]["models"]:
            settings[name] = _PINNED.sub("", given)  # its version, below, says the same
        named = _REFERENCE.fullmatch(given) if isinstance(given, str) else None
        if named and (source := lookup(int(named[1]))):
            inner, inner_seeds = _identity(source, lookup)
            settings[name] = [source["kind"], inner, named[2]]
            seeds += inner_seeds
    # One path may have held different files, and one name different models.
    for file in run["inputs"]["files"].values():
        settings[f"{VERSION} {file['source']}"] = file["sha256"][:12]
    for name, model in run["inputs"]["models"].items():
        for part, version in ModelSource(**model).versions(name).items():
            settings[f"{VERSION} {_PINNED.sub('', part)}"] = version and version[:12]
    return settings, tuple(seeds)


def arms_of(runs: Sequence[Record], lookup: Lookup) -> list[Arm]:
    """Runs of one kind. A seed that was run twice is no second seed, so it starts a new arm."""
    grouped: dict[tuple[str, int], list[Record]] = {}
    identities: dict[tuple[str, int], Record] = {}
    repeats: Counter[Any] = Counter()
    for run in runs:
        identity, seeds = _identity(run, lookup)
        text = json.dumps(identity, sort_keys=True)
        repeats[text, seeds] += 1
        grouped.setdefault((text, repeats[text, seeds]), []).append(run)
        identities[text, repeats[text, seeds]] = identity
    names = {name: None for identity in identities.values() for name in identity}
    differing = [name for name in names if differs(name, identities.values())]
    arms, short = [], ShortNames(runs)
    for key, members in grouped.items():
        shown = identities[key] | members[0]["settings"]
        settings = {name: shown.get(name) for name in differing}
        arms.append(Arm(_name(members, settings, short), members, settings))
    for name, count in Counter(arm.name for arm in arms).items():
        for arm in (arm for arm in arms if count > 1 and arm.name == name):
            arm.name = f"{name} ({run_list(arm.runs)})"
    return arms


def differs(name: str, identities: Iterable[Record]) -> bool:
    """A version counts only among the runs that use that file or model."""
    first, *others = (i.get(name) for i in identities if name in i or not name.startswith(VERSION))
    return any(other != first for other in others)


def _name(runs: Sequence[Record], settings: Record, short: ShortNames) -> str:
    """What differs if that is short, else the runs' label, else their ids."""
    label, described = short(unseeded_label(runs[0])), short(as_words(settings))
    if "=run:" in described or not 0 < len(described) <= MAX_NAME:
        return clip(label, MAX_NAME) or run_list(runs)
    return described if "=" in label or not label else clip(label, MAX_NAME)


def unseeded_label(run: Record) -> str:
    return re.sub(r"\s*\bseed=\d+", "", run["label"]).strip()


def as_words(settings: Record) -> str:
    """`q=5,10, copies=6`"""
    values = (wording.value(each).replace(", ", ",") for each in settings.values())
    return ", ".join(f"{name}={value}" for name, value in zip(settings, values, strict=True))


def run_list(runs: Sequence[Record]) -> str:
    return f"run{'s' * (len(runs) > 1)} {id_list([run['id'] for run in runs])}"


def id_list(ids: Sequence[int]) -> str:
    """`1–4, 7`"""
    spans: list[list[int]] = []
    for each in ids:
        if spans and each == spans[-1][1] + 1:
            spans[-1][1] = each
        else:
            spans.append([each, each])
    return ", ".join(str(low) if low == high else f"{low}–{high}" for low, high in spans)


def as_record(arm: Arm) -> Record:
    """Only runs that are done count towards the results, since the others' are partial."""
    kind = arm.runs[0]["kind"]
    views, values = wording.views_of(kind), defaultdict(list)
    for run in (run for run in arm.runs if run["status"] == "done"):
        for key, (value, _) in views.numbers(run["summary"]).items():
            values[key].append(value)
    return {
        "kind": kind,
        "name": arm.name,
        "runs": [run["id"] for run in arm.runs],
        "seeds": [run["settings"]["seed"] for run in arm.runs],
        "statuses": dict(Counter(run["status"] for run in arm.runs)),
        "flagged": [run["id"] for run in arm.runs if wording.flags(run)],
        "settings": arm.settings,
        "results": {key: _spread(each) for key, each in values.items()},
    }


def _spread(values: list[Any]) -> Record:
    if not all(type(each) in (int, float) and math.isfinite(each) for each in values):
        return {"values": values}
    spread = {"sd": stdev(values) if values[1:] else None, "min": min(values), "max": max(values)}
    return {"values": values, "mean": fmean(values), **spread}


def tables(compared: Sequence[Record]) -> dict[str, list[list[str]]]:
    """What `Workspace.compare` returns, in words: for each kind, a heading row and the rest.

    Each arm is a column.
    """
    by_kind: dict[str, list[list[str]]] = {}
    for kind in dict.fromkeys(arm["kind"] for arm in compared):
        arms = [arm for arm in compared if arm["kind"] == kind]
        views = wording.views_of(kind)
        rows = [[kind, *(arm["name"] for arm in arms)]]
        rows.append(["Runs", *(id_list(arm["runs"]) for arm in arms)])
        if any(arm["statuses"].keys() != {"done"} for arm in arms):
            counts = ([f"{n} {status}" for status, n in arm["statuses"].items()] for arm in arms)
            rows.append(["Status", *map(", ".join, counts)])
        if any(arm["flagged"] for arm in arms):
            rows.append(["Flagged", *(id_list(arm["flagged"]) or "–" for arm in arms)])
        for name in arms[0]["settings"]:
            rows.append([name, *(wording.value(arm["settings"][name]) for arm in arms)])
        for key in {key: None for arm in arms for key in arm["results"]}:
            label, rate = views.headline(key).label, views.headline(key).rate
            rows.append([label, *(_result(arm["results"].get(key), rate) for arm in arms)])
        by_kind[kind] = rows
    return by_kind


def narrow(table: list[list[str]], columns: int) -> list[list[str]]:
    """The table on its side, if it has more than so many columns and that makes them fewer."""
    turn = len(table[0]) > max(columns, len(table))
    return [list(row) for row in zip(*table, strict=True)] if turn else table


def legend(compared: Sequence[Record]) -> str:
    """What ± means, if the tables hold one."""
    spread = any(each.get("sd") is not None for arm in compared for each in arm["results"].values())
    return "Mean ± standard deviation over the seeds that are done." if spread else ""


def _result(result: Record | None, rate: bool) -> str:
    if result is None:
        return "–"
    if "mean" not in result:
        counts = Counter(map(wording.value, result["values"]))
        shown = (f"{text} (×{n})" if n > 1 else text for text, n in counts.items())
        return "; ".join(shown if len(counts) > 1 else counts)
    spread = "" if result["sd"] is None else f" ± {number(result['sd'], rate)}"
    return number(result["mean"], rate) + spread
