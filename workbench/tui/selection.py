"""Which of a run's samples are listed, and in what order. Only their numbers are held."""

import math
from dataclasses import dataclass, field
from functools import partial

from db import rows
from db.models import Sample
from db.store import Record, Store
from workbench.tui.query import Query

_COLUMNS = ("step", "key", "prompt", "text", "fields")


def _searchable(sample: Record) -> str:
    return f"{sample['prompt']}\n{sample['text']}".lower()


@dataclass
class Selection:
    run: int
    role: str
    query: Query
    by: str = ""  # the field to sort by, if any
    rising: bool = False
    numbers: list[int] = field(default_factory=list)
    looked_at: int = 0
    _last: int = -1
    _ranked: list[tuple[float, int]] = field(default_factory=list)

    def read_on(self, store: Store) -> bool:
        """Look at as many samples again as so far, and say whether there may be more."""
        found: list[tuple[float, int]] = []
        for _ in range(1 + self.looked_at // rows.PAGE):
            if not (more := self._read_page(store, found)):
                break
        if self.by and found:
            self._ranked = sorted(self._ranked + found)
            self.numbers = [number for _, number in self._ranked]
        elif found:
            self.numbers = self.numbers + [number for _, number in found]
        return more

    def _read_page(self, store: Store, found: list[tuple[float, int]]) -> bool:
        names = _COLUMNS if self.query or self.by else ()
        page = rows.columns(store, Sample, self.run, names, self._last, role=self.role)
        for sample in page:
            number = sample["number"]
            if not names:
                found.append((0, number))
            elif self.query.matches(partial(_searchable, sample), sample, sample["fields"]):
                found.append(
                    (self._rank(sample.get(self.by, sample["fields"].get(self.by))), number)
                )
        self.looked_at += len(page)
        self._last = page[-1]["number"] if page else self._last
        return len(page) == rows.PAGE

    def _rank(self, value: object) -> float:
        """What has no such number comes last, either way."""
        if not isinstance(value, int | float) or math.isnan(value):
            return math.inf
        return value if self.rising else -value
