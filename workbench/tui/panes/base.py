"""What the tabs share."""

import math
import time
from collections.abc import AsyncIterator
from typing import ClassVar

from textual.containers import Vertical
from textual.widget import Widget

from plots.shaping import Plot
from workbench.browsing import PAGE, Record
from workbench.tui.reading import Errand, Reader
from workbench.wording import views_of

PATIENT = 3  # pages of metrics that are waited for before a first drawing
REST, PACE = 2.5, 5000  # seconds between drawings of a live chart; metrics that add a second


class Pane(Vertical):
    """Shows one run. Only the pane in view is kept up, and it reads only the rows that are new."""

    KEYS: ClassVar[dict[str, str]] = {}  # for the key bar

    def __init__(self, read: Reader) -> None:
        super().__init__()
        self.read, self.errand = read, Errand(self, self.catch_up)
        self.run: Record = {}
        self._following: object = None

    @property
    def keys(self) -> dict[str, str]:
        return self.KEYS

    def follow(self, run: Record) -> None:
        # A new attempt drops the rows after its resume point, so what was read may be stale.
        before, self._following = self._following, (run["id"], run["attempt"])
        self.run = run
        if before == self._following:
            self.errand.ask()
        else:
            self.reset()
            self.errand.restart()

    def reset(self) -> None:
        """Forget the last run."""

    async def catch_up(self) -> None:
        raise NotImplementedError

    @property
    def target(self) -> Widget:
        """What takes the keys when the pane is opened."""
        raise NotImplementedError

    def step(self, by: int) -> None:
        """Go to the next or the previous of whatever this pane has several of."""

    def jump(self, by: int) -> None:
        """The same, for a pane that has several of two things."""

    def reorder(self, backwards: bool) -> None:
        """Sort or colour by the next thing."""

    def copied(self) -> tuple[str, str] | None:
        """What `y` copies, and its name. None stands for the run's command."""
        return None

    @property
    def sample(self) -> Record | None:
        """The sample in view, for the probe."""
        return None


class LivePlots:
    """A run's charts, growing as its metrics arrive."""

    def __init__(self, read: Reader, run: Record) -> None:
        self.read, self.run, self.seen = read, run["id"], -1
        views = views_of(run["kind"])
        self.plots = [Plot(chart, views) for chart in views.charts]
        self._drawn: float | None = None  # when they last were
        self._new = False

    async def changes(self, running: bool) -> AsyncIterator[list[Plot]]:
        """The plots when they are worth drawing: at first, and once all that is new is in.

        While their run goes on, larger plots are drawn less often.
        """
        if running and self._drawn and time.monotonic() - self._drawn < REST + self.seen / PACE:
            return
        more, pages = True, 0
        while more:
            found = await self.read(self.read.browser.measurements, self.run, self.seen)
            names = {row["name"] for row in found}
            for plot in self.plots:
                drawn = (*plot.chart.metrics, *plot.chart.levels)
                self._new |= not names.isdisjoint(drawn) and plot.add(found)
            more, pages = len(found) == PAGE, pages + 1
            self.seen = found[-1]["number"] if found else self.seen
            if (self._new and not more) or (not self._drawn and (pages == PATIENT or not more)):
                # A drawing of part of them is no reason to hold the rest back.
                self._drawn, self._new = -math.inf if more else time.monotonic(), False
                yield self.plots
