"""What the tabs share."""

from collections.abc import AsyncIterator
from typing import ClassVar

from textual.containers import Vertical
from textual.widget import Widget

from db import rows
from db.models import Metric
from db.store import Record
from plots.shaping import Plot
from workbench.tui.reading import Errand, Reader
from workbench.wording import views_of

METRICS = 1000  # shaped at a time, between keys


class Pane(Vertical):
    """Shows one run. Only the pane in view is kept up, and it reads only the rows that are new."""

    KEYS: ClassVar[dict[str, str]] = {}  # for the key bar

    def __init__(self, read: Reader) -> None:
        super().__init__()
        self.read, self.errand = read, Errand(self, self.catch_up)
        self.run: Record = {}
        self._following: object = None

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
        self._drawn = False

    async def changes(self) -> AsyncIterator[list[Plot]]:
        """The plots when they are worth drawing: at first, and once all that is new is in."""
        more, new = True, False
        while more:
            found = await self.read(rows.page, Metric, self.run, after=self.seen, limit=METRICS)
            for plot in self.plots:
                new |= plot.add(found)
            more = len(found) == METRICS
            self.seen = found[-1]["number"] if found else self.seen
            if not self._drawn or (new and not more):
                self._drawn, new = True, False
                yield self.plots
