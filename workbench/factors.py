"""Runs' results as tidy entries: one number each, under a model, an attack and a defence."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Any

from db import rows
from db.models import Draw
from db.store import Record, Store
from jobs.errors import UsageError
from jobs.experiments.measures import NO_DEFENCE
from jobs.experiments.settings import run_id
from plots.stats import wilson
from workbench import comparison, wording
from workbench.comparison import VERSION, Arm, Lookup
from workbench.measurements import Measurement, Measurements, PromptName, by_prompt
from workbench.naming import ShortNames

MAIN = ("model", "attack", "defence")
OWN = (*MAIN, "metric", "kind", "label", "group", "run")  # the factors that are no setting
ALL = "all"  # metrics

Where = Mapping[str, Any]  # by factor: a value, or several


@dataclass(eq=False)
class Entry:
    """One measurement, over the seeds that made it."""

    factors: Record
    label: str  # of the metric
    arm: Arm
    parts: list[tuple[Measurements, Measurement]] = field(default_factory=list)
    repeats: "list[Entry]" = field(default_factory=list)  # of other runs that replayed it alike

    @property
    def first(self) -> Measurement:
        return self.parts[0][1]

    @property
    def runs(self) -> list[Record]:
        return [measured.run for each in (self, *self.repeats) for measured, _ in each.parts]

    def numbers(self) -> Record:
        """A rate's interval is over prompts, however many seeds there are."""
        own = [each for _, each in self.parts]
        values, n = [each.value for each in own], max(each.n or 0 for each in own) or None
        value, ends = fmean(values), own[0].interval
        if own[1:]:
            ends = wilson(value, n) if n else None
        low, high = ends or (None, None)
        spread = {"seeds": len(own), "sd": stdev(values) if own[1:] else None}
        return {"value": value, "low": low, "high": high, "n": n, **spread}

    def by_prompt(self) -> dict[PromptName, float]:
        seeds = defaultdict(list)
        for measured, each in self.parts:
            for prompt, share in by_prompt(measured.cases(each)).items():
                seeds[prompt].append(share)
        return {prompt: fmean(shares) for prompt, shares in seeds.items()}


class Factors:
    """The runs that are done. Seeds are pooled, unless `seed` or `run` is among the factors."""

    def __init__(self, store: Store, arms: Mapping[str, list[Arm]], lookup: Lookup) -> None:
        self.store, self.lookup, self.kinds = store, lookup, list(arms)
        self.arms = [arm for own in arms.values() for arm in own]
        every = [run for arm in self.arms for run in arm.runs]
        self.unfinished = [run for run in every if run["status"] != "done"]
        self.measured = {r["id"]: Measurements(store, r) for r in every if r["status"] == "done"}
        attacks = {run["id"]: self._attack_run(run) for run in every}
        self.attack_runs = {run: attack for run, attack in attacks.items() if attack}
        self.short = ShortNames([*every, *self.attack_runs.values()])
        self.models = self._model_names()
        self.attack_details = self._attack_details()
        self.differing = list({name: None for arm in self.arms for name in arm.settings})
        headlines = (m.headline for own in self.measured.values() for m in own.headlines.values())
        self.dims = list({name: None for headline in headlines for name in headline.by})

    def entries(
        self, metrics: Collection[str], where: Where, named: Collection[str], grid: bool = False
    ) -> list[Entry]:
        """`named` are the factors that were asked for. One of a grid's brings all its settings."""
        named = {*named, *where}
        self._check(named)
        grid, apart = grid or not named.isdisjoint(self.dims), not named.isdisjoint({"seed", "run"})
        found: dict[Any, Entry] = {}
        for arm in self.arms:
            for run in (run for run in arm.runs if run["id"] in self.measured):
                measured = self.measured[run["id"]]
                for each in self._chosen(measured, metrics, grid):
                    entry = self._entry(arm, run, each, not named.isdisjoint(self.dims))
                    if all(_fits(entry.factors.get(k), given) for k, given in where.items()):
                        key = id(arm), each.key, apart and run["id"]
                        found.setdefault(key, entry).parts.append((measured, each))
        for entry in found.values():
            entry.factors["run"] = comparison.id_list([run["id"] for run in entry.runs])
        return list(found.values()) if apart else self._without_replays(found.values())

    def corrected(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Each entry, and after it its corrected value if one run's labels give that."""
        from workbench.review import Review

        known: dict[int, dict[str, Record]] = {}
        for entry in entries:
            yield entry
            for measured, each in (e.parts[0] for e in (entry, *entry.repeats) if not e.parts[1:]):
                if (run := measured.run["id"]) not in known:
                    drawn = rows.count(self.store, Draw, run)
                    known[run] = (
                        Review(self.store, measured.run, measured).corrected() if drawn else {}
                    )
                if fixed := known[run].get(each.key):
                    own = replace(
                        each, value=fixed["value"], interval=(fixed["low"], fixed["high"])
                    )
                    metric = {"metric": entry.factors["metric"] + wording.CORRECTED}
                    label = f"{entry.label}, corrected"
                    yield Entry(entry.factors | metric, label, entry.arm, [(measured, own)])
                    break

    def _check(self, named: Iterable[str]) -> None:
        settings = {name for arm in self.arms for run in arm.runs for name in run["settings"]}
        for name in sorted(set(named) - {*OWN, *self.dims, *settings}):
            usual = ", ".join(dict.fromkeys([*OWN, *self.dims, "seed"]))
            raise UsageError(f"{name!r} is no factor: choose from {usual}, or a setting's name")

    def _chosen(
        self, measured: Measurements, metrics: Collection[str], grid: bool
    ) -> Iterator[Measurement]:
        """Unasked, runs that judge replies give their main rates, and other runs every number."""
        for key, each in measured.headlines.items():
            measure = each.headline.measure
            usual = measure.main if measure else "judge" not in measured.run["settings"]
            if not {ALL, key, _metric(each)[0]}.isdisjoint(metrics) or (usual and not metrics):
                yield from measured.grid(each) if grid else [each]

    def _entry(self, arm: Arm, run: Record, each: Measurement, by_dims: bool) -> Entry:
        settings, (metric, label) = run["settings"], _metric(each)
        shown = {name: self._shown(value) for name, value in (settings | arm.settings).items()}
        defence = each.headline.defence
        if callable(defence):
            defence = defence(settings)
        else:  # where its settings are factors, its name needs none of them
            defence = defence.partition(" (")[0] if by_dims else defence
            defence = defence.format_map(each.headline.where)
        own = {
            "model": self.models.get(str(settings.get("model"))),
            "attack": self._attack(run),
            "defence": defence or None,
            "metric": metric,
            "kind": run["kind"],
            "label": self.short(comparison.unseeded_label(run)),
            "group": run["group"],
            "run": run["id"],
        }
        dims = dict.fromkeys(self.dims) | each.dims
        return Entry(shown | dims | own, label, arm)

    def _shown(self, setting: Any) -> Any:
        plain = setting is None or isinstance(setting, int | float)
        return setting if plain else self.short(wording.value(setting))

    def _model_names(self) -> dict[str, str]:
        """A run's model goes by that run's label, if no other has it."""
        names = {}
        for run in (arm.runs[0] for arm in self.arms if "model" in arm.runs[0]["settings"]):
            given = str(run["settings"]["model"])
            maker = self.lookup(run_id(given) or 0) if "/" not in given else None
            names[given] = self.short((maker and comparison.unseeded_label(maker)) or given)
        taken = list(names.values())
        names = {
            k: name if taken.count(name) == 1 else f"{name} ({k})" for k, name in names.items()
        }
        return {
            str(run["settings"].get("model")): names[str(arm.runs[0]["settings"]["model"])]
            for arm in self.arms
            for run in arm.runs
            if "model" in run["settings"]
        }

    def _attack_run(self, run: Record) -> Record | None:
        """The run that searched for its prompts, which may be itself."""
        settings = run["settings"]
        if wording.views_of(run["kind"]).defended_by and not settings.get("replay"):
            return run
        source = self.lookup(run_id(settings.get("replay") or settings.get("prompts")) or 0)
        return source and self._attack_run(source)

    def _attack_details(self) -> dict[int, str]:
        """By attack run, the settings that tell it from others with its model and its budget."""
        attacks = {attack["id"]: attack for attack in self.attack_runs.values()}
        arms, alike = comparison.arms_of(list(attacks.values()), self.lookup), defaultdict(list)
        for arm in arms:
            run = arm.runs[0]
            alike[run["settings"].get("model"), run["summary"].get("attack_budget")].append(arm)
        names = {
            name: None
            for own in alike.values()
            for name in own[0].settings
            if not name.startswith(VERSION) and comparison.differs(name, (a.settings for a in own))
        }
        return {
            run["id"]: self.short(comparison.as_words({name: arm.settings[name] for name in names}))
            for arm in arms
            for run in arm.runs
        }

    def _attack(self, run: Record) -> str | None:
        budget, settings = run["summary"].get("attack_budget"), run["settings"]
        if attack := self.attack_runs.get(run["id"]):
            return ", ".join(filter(None, [budget or "GCG", self.attack_details[attack["id"]]]))
        source = settings.get("replay") or settings.get("prompts")
        if earlier := self.lookup(run_id(source) or 0):  # it replayed a file
            return self._attack(earlier)
        searched = budget and budget != "prompts as given"
        attacked = any(key.startswith("asr") for key in run["summary"])
        return budget if searched else self.short(source) if source and attacked else None

    def _without_replays(self, entries: Iterable[Entry]) -> list[Entry]:
        """Each defence's run replays its attack undefended. Equal replays are one entry."""
        kept: dict[Any, Entry] = {}
        for entry in entries:
            key: Any = entry
            if entry.factors["defence"] == NO_DEFENCE:
                attacks = {self.attack_runs.get(r["id"], {}).get("id") for r in entry.runs}
                named = (entry.factors.get(name) for name in (*MAIN, "metric", "judge"))
                key = *named, frozenset(attacks), *entry.numbers().values()
            if (first := kept.setdefault(key, entry)) is not entry:
                first.repeats.append(entry)
        return list(kept.values())


def _metric(each: Measurement) -> tuple[str, str]:
    """Its name and its label, without the defence's."""
    if measure := each.headline.measure:
        return measure.name, measure.label
    if "." in each.key:
        return each.key.rpartition(".")[2], each.headline.label.partition(",")[0]
    return each.key, each.headline.label


def _fits(value: Any, given: Any) -> bool:
    """A text may list several values, with commas between."""
    texts = [
        wording.value(each) for each in (given if isinstance(given, list | tuple) else [given])
    ]
    wanted = {part.strip().lower() for text in texts for part in (text, *text.split(","))}
    return wording.value(value).lower() in wanted


def varying(entries: Sequence[Entry], names: Iterable[str]) -> list[str]:
    return [name for name in names if len({entry.factors.get(name) for entry in entries}) > 1]


def distinguishing(factors: Factors, entries: Sequence[Entry], given: Sequence[str]) -> list[str]:
    """What must be named beside these factors, so that no two entries go by the same values."""
    named = [*given, *(name for name in varying(entries, MAIN) if name not in given)]

    def distinct(names: Sequence[str]) -> int:
        return len({tuple(entry.factors.get(name) for name in names) for entry in entries})

    settings = sorted(factors.differing, key=lambda name: name.startswith(VERSION))
    for name in (*factors.dims, *settings, "kind", "run"):
        if distinct([*named, name]) > distinct(named):
            named.append(name)
    return named[len(given) :]
