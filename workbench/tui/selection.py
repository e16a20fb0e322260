"""Which of a run's samples are listed, and in what order. Only their numbers are held."""

import heapq
import math
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from workbench.browsing import PAGE, Browser, StoredSample
from workbench.tui.query import Query

COLUMNS = ("prompt", "text", "step", "key")
Ranked = list[tuple[float, int]]  # what each sample is sorted by, and its number
AT_ONCE = 64  # pages, so that a selection which is no longer wanted is soon dropped


def _searchable(sample: StoredSample) -> str:
    return f"{sample[1]}\n{sample[2]}".lower()


def _named(sample: StoredSample, name: str) -> Any:
    if name in COLUMNS:
        return sample[1 + COLUMNS.index(name)]
    return Browser.fields_of(sample).get(name)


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
    _ranked: Ranked = field(default_factory=list)
    _ahead: Ranked = field(default_factory=list)  # found by the database, before they are reached

    def read_on(self, browser: Browser) -> bool:
        """Look at up to as many samples again as so far, and say whether there may be more."""
        names = COLUMNS if self.query or self.by else ()
        found: list[Ranked] = []
        for _ in range(min(1 + self.looked_at // PAGE, AT_ONCE)):
            page = browser.stored_samples(self.run, self.role, names, self._last)
            found.append(sorted(self._passing(page)) if names else [(0, n) for (n,) in page])
            self.looked_at += len(page)
            self._last = page[-1][0] if page else self._last
            if len(page) < PAGE:
                break
        more, reached = len(page) == PAGE, len(self.numbers) - len(self._ahead)
        if more and self.looked_at == PAGE and (self.by or self.query.words):
            wanted = self.query.words, self.by, self.rising
            self._ahead = sorted(
                self._passing(browser.likely_first(self.run, self.role, names, *wanted))
            )
        ahead = self._ahead = [each for each in self._ahead if each[1] > self._last]
        if not (any(found) or ahead):
            return more
        if not self.by:
            self.numbers = self.numbers[:reached] + [number for _, number in chain(*found, ahead)]
        else:
            # One long sort would hold the interpreter, and so the keys, until it was over.
            self._ranked = list(heapq.merge(self._ranked, list(heapq.merge(*found))))
            self.numbers = [number for _, number in heapq.merge(self._ranked, ahead)]
        return more

    def _passing(self, page: list[StoredSample]) -> Ranked:
        passing = self.query.select(page, _searchable, _named)
        return [(self._rank(_named(each, self.by)) if self.by else 0, each[0]) for each in passing]

    def _rank(self, value: object) -> float:
        """What has no such number comes last, either way."""
        if not isinstance(value, int | float) or math.isnan(value):
            return math.inf
        return value if self.rising else -value
