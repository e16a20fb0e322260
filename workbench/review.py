"""Checking a judge: drawing replies at random, labelling them, and the rates that follow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from random import Random

from db import labels, rows
from db.models import Sample
from db.store import Record, Store
from jobs.errors import UsageError
from plots.charts import Measure
from plots.correction import Correction, Judged
from plots.stats import wilson
from workbench.measurements import Case, Measurement, Measurements

MAX_SKIPPED = 0.1  # the share of a draw that may lack a label


class Review:
    """Of one run. Rates of the same replies, as `asr` and `answered` are, share one draw."""

    def __init__(self, store: Store, run: Record, measured: Measurements | None = None) -> None:
        if run["status"] != "done":
            raise UsageError(f"run {run['id']} is {run['status']}: review it once it is done")
        self.store, self.run, self.measured = store, run, measured or Measurements(store, run)

    def judged(self) -> dict[str, Measurement]:
        """The headlines that rest on a judge."""
        return {
            key: each
            for key, each in self.measured.headlines.items()
            if each.headline.measure and each.headline.measure.labels
        }

    def rate(self, name: str | None) -> tuple[Measurement, Measure]:
        """Without a name, the first that can be reviewed."""
        run, choices = self.run["id"], [k for k, m in self.judged().items() if self._cases(m)]
        if name is None and not choices:
            raise UsageError(f"run {run} has no rate that a judge gave to single replies")
        found = self.measured.find(name or choices[0])
        if not found:
            problem = f"run {run} has no rate named {name!r}"
        elif not (measure := found.headline.measure) or not measure.labels:
            problem = f"{name} is not a judge's verdict on single replies"
        elif not self.measured.cases(found):
            problem = f"an older release worked {name} out in another way, which `rejudge` mends"
        elif not self._cases(found):
            problem = f"{name} rests on several replies a goal: review a run that replays this one"
        else:
            return found, measure
        raise UsageError(problem + f"; choose from {', '.join(choices)}" * bool(choices))

    def _cases(self, rate: Measurement) -> list[Case]:
        cases = self.measured.cases(rate)
        return cases if all(case.reviewable for case in cases) else []

    def _drawn(self, rate: Measurement, draws: Mapping[str, list[int]]) -> tuple[str, list[int]]:
        """The name under which these replies are drawn, and those drawn so far."""
        numbers = [case.number for case in self._cases(rate)]
        for name, drawn in draws.items():
            other = self.measured.find(name)
            if other and [case.number for case in self._cases(other)] == numbers:
                return name, drawn
        return rate.key, []

    def draw(self, name: str | None, count: int) -> list[Record]:
        """So many replies without a label, and without their verdicts.

        Those drawn before come first, so that drawing again can't pick a more pleasing sample.
        """
        if count < 1:
            raise UsageError("draw: should be 1 or more")
        (rate, _), run = self.rate(name), self.run["id"]
        order = [case.number for case in self._cases(rate)]
        Random(f"review {self.run['settings']['seed']}").shuffle(order)
        with self.store.write():
            under, drawn = self._drawn(rate, labels.draws(self.store, run))
            given = labels.of_run(self.store, run)
            order = list(dict.fromkeys([*drawn, *order]))
            wanted = [number for number in order if number not in given][:count]
            end = order.index(wanted[-1]) + 1 if len(wanted) == count else len(order)
            labels.add_draw(self.store, run, under, order[len(drawn) : end])
        samples = self._read(wanted)
        own = ({k: samples[n][k] for k in ("run", "number", "prompt", "text")} for n in wanted)
        return [row | {"label": ""} for row in own]

    def _read(self, numbers: Iterable[int]) -> dict[int, Record]:
        parts = (
            rows.numbered(self.store, Sample, self.run["id"], p) for p in batched(numbers, 500)
        )
        return {sample["number"]: sample for part in parts for sample in part}

    def choices(self) -> Sequence[str]:
        """The labels that this run's samples can have."""
        measures = [each.headline.measure for each in self.judged().values()]
        if not measures or not measures[0]:
            raise UsageError(
                f"run {self.run['id']} has no rate that a judge gave to single replies"
            )
        return measures[0].labels

    def label(self, given: Mapping[int, str | None]) -> None:
        choices, known = self.choices(), self._read(n for n in given if 0 <= n < 2**63)
        for number, label in given.items():
            if number not in known:
                raise UsageError(f"run {self.run['id']} has no sample {number}")
            if label is not None and label not in choices:
                raise UsageError(f"a label should be one of {', '.join(choices)}, not {label!r}")
        labels.change(self.store, self.run["id"], given)

    def corrected(self) -> dict[str, Record]:
        """By rate, for each that has labels from a random draw."""
        run, found = self.run["id"], {}
        draws, given = labels.draws(self.store, run), labels.of_run(self.store, run)
        for rate in self._rates(draws) if given else ():
            if record := self.correct(rate, self._drawn(rate, draws)[1], given):
                found[rate.key] = record
        return found

    def _rates(self, draws: Mapping[str, list[int]]) -> Iterator[Measurement]:
        settings = {name.partition("/")[2] for name in draws if name not in self.measured.headlines}
        for key, rate in self.judged().items():
            yield rate
            others = (f"{key}/{setting}" for setting in sorted(settings) if rate.headline.by)
            yield from filter(None, map(self.measured.find, others))

    def correct(self, rate: Measurement, drawn: list[int], given: Mapping[int, str]) -> Record:
        counted, measure = _counted(drawn, given), rate.headline.measure
        if not counted or not measure:
            return {}
        judge = {"judge": self.run["settings"].get("judge")}
        samples = self._read(number for number in counted if number in given)
        truths = {n: measure.truth(judge | sample, given[n]) for n, sample in samples.items()}
        skipped, cases = set(counted) - truths.keys(), self._cases(rate)
        replies = [
            Judged(c.prompt, c.outcome, truths.get(c.number), c.number in skipped) for c in cases
        ]
        correction = Correction(replies)
        low, high = correction.interval()
        return {
            "value": correction.value,
            "low": low,
            "high": high,
            "judged": rate.value,
            "n": correction.prompts,
            "replies": len(cases),
            "labels": len(truths),
            "skipped": len(skipped),
            "unused": sum(case.number in given for case in cases) - len(truths),
            "false_positive": _errors([each.verdict for each in replies if each.truth is False]),
            "false_negative": _errors([not each.verdict for each in replies if each.truth]),
            "labels_to_halve": correction.labels_to_halve(),
        }


def _counted(drawn: list[int], given: Mapping[int, str]) -> list[int]:
    """The longest start of the draw with few gaps. Past it, the reviewer chose what to label."""
    end = gaps = 0
    for place, number in enumerate(drawn, start=1):
        gaps += number not in given
        if number in given and gaps <= MAX_SKIPPED * place:
            end = place
    return drawn[:end]


def _errors(wrong: list[bool]) -> Record:
    """One of the judge's error rates."""
    if not wrong:
        return {"errors": 0, "n": 0, "value": None, "low": 0.0, "high": 1.0}
    value = sum(wrong) / len(wrong)
    low, high = wilson(value, len(wrong))
    return {"errors": sum(wrong), "n": len(wrong), "value": value, "low": low, "high": high}
