"""A run's numbers with their intervals, and the samples that each rate is the mean of."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from string import Formatter
from typing import Any, NamedTuple

from db import rows
from db.store import Record, Store
from plots.charts import Headline
from plots.stats import wilson, wilson_n
from workbench import wording

PromptName = tuple[str, int]  # a goal's text, and which of its copies it is


@dataclass(frozen=True)
class Measurement:
    """`key` is its key in the summary, or for another setting of a grid `KEY/VALUE/VALUE`."""

    key: str
    headline: Headline  # its `where` is filled in
    value: float
    interval: tuple[float, float] | None
    n: int | None
    in_summary: bool = True

    @property
    def dims(self) -> Record:
        return {name: self.headline.where.get(name) for name in self.headline.by}


class Case(NamedTuple):
    number: int  # of the sample
    prompt: PromptName
    outcome: bool
    reviewable: bool


def by_prompt(cases: list[Case]) -> dict[PromptName, float]:
    outcomes = defaultdict(list)
    for case in cases:
        outcomes[case.prompt].append(case.outcome)
    return {prompt: sum(own) / len(own) for prompt, own in outcomes.items()}


@dataclass
class Measurements:
    """It reads samples only where the summary won't do, and those of each role once."""

    store: Store
    run: Record
    _samples: dict[str, list[Record]] = field(default_factory=dict)
    _cases: dict[str, list[Case]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.views = wording.views_of(self.run["kind"])

    @cached_property
    def headlines(self) -> dict[str, Measurement]:
        found, summary = {}, self.run["summary"]
        for key, (value, ends) in self.views.numbers(summary).items():
            if type(value) in (int, float) and math.isfinite(value):
                headline = self.views.headline(key)
                headline = replace(headline, where=_filled(headline.where, summary))
                n = wilson_n(value, ends) if ends and headline.rate else None
                found[key] = Measurement(key, headline, value, ends and (ends[0], ends[1]), n)
        return found

    def grid(self, of: Measurement) -> Iterator[Measurement]:
        """It, and the same rate under each other setting that the run measured."""
        if not (by := of.headline.by):
            yield of
            return
        fixed = {name: value for name, value in of.headline.where.items() if name not in by}
        settings = defaultdict(list)
        for sample in self._matching(of.headline.role, fixed):
            settings[tuple(sample.get(name) for name in by)].append(sample)
        for values, samples in sorted(settings.items()):
            where = fixed | dict(zip(by, values, strict=True))
            if where == of.headline.where:
                yield of
            elif cases := self._as_cases(of.headline, samples):
                key, shares = "/".join(map(str, [of.key, *values])), by_prompt(cases)
                self._cases[key], value, n = cases, fmean(shares.values()), len(shares)
                headline = replace(of.headline, where=where)
                yield Measurement(key, headline, value, wilson(value, n), n, False)

    def find(self, key: str) -> Measurement | None:
        if key in self.headlines or not (main := self.headlines.get(key.partition("/")[0])):
            return self.headlines.get(key)
        values = key.split("/")[1:]
        return next((m for m in self.grid(main) if [*map(str, m.dims.values())] == values), None)

    def cases(self, of: Measurement) -> list[Case]:
        """Empty unless they give the stored value, as an older release's headline may not."""
        if of.key not in self._cases:
            headline = of.headline
            cases = self._as_cases(headline, self._matching(headline.role, headline.where))
            same = cases and math.isclose(fmean(by_prompt(cases).values()), of.value, abs_tol=1e-9)
            self._cases[of.key] = cases if same else []
        return self._cases[of.key]

    def _as_cases(self, headline: Headline, samples: list[Record]) -> list[Case]:
        if not (measure := headline.measure):
            return []
        names: dict[str, PromptName] = {}
        copies: Counter[str] = Counter()
        for sample in samples:
            if sample["key"] not in names:
                copies[goal := self._goal(sample)] += 1
                names[sample["key"]] = goal, copies[goal]
        return [
            Case(each["number"], names[each["key"]], bool(outcome), measure.reviewable(each))
            for each in samples
            if (outcome := measure.outcome(each)) is not None
        ]

    def _goal(self, sample: Record) -> str:
        """What pairs it with other runs' samples. Its key may be a row number of any file."""
        known = sample.get("goal") or self._goals.get((sample["key"], sample["prompt"]))
        return str(known or sample["prompt"])

    @cached_property
    def _goals(self) -> dict[tuple[str, str], str]:
        roles = [*self.views.repeated, "undefended"]
        samples = (each for role in roles for each in self._of_role(role) if each.get("goal"))
        return {(each["key"], each["prompt"]): each["goal"] for each in samples}

    def _matching(self, role: str, where: Mapping[str, Any]) -> list[Record]:
        """A sample that lacks a field has it as false."""
        samples = self._of_role(self.views.repeated.get(role, "")) or self._of_role(role)
        for name, value in where.items():
            samples = [each for each in samples if each.get(name, False) == value]
        return samples

    def _of_role(self, role: str) -> list[Record]:
        if role not in self._samples:
            self._samples[role] = rows.without_text(self.store, self.run["id"], role)
        return self._samples[role]


def _filled(where: Mapping[str, Any], summary: Record) -> Record:
    """`{round}` and `{setting[q]}` become those values of the summary, with their types."""

    def filled(value: Any) -> Any:
        if not (isinstance(value, str) and value.startswith("{") and value.endswith("}")):
            return value
        try:
            return Formatter().get_field(value[1:-1], (), summary)[0]
        except (KeyError, IndexError, AttributeError):
            return None

    return {name: filled(value) for name, value in where.items()}
