"""Every run of the workspace, held in memory and kept up by reading only what changed."""

import time
from collections.abc import Iterable
from statistics import median

from workbench import wording
from workbench.browsing import PENDING, Browser, Record
from workbench.tui.reading import Reader

FIRST, REST = 100, 500  # runs read for the first screen, and at a time after it
RECENT = 9  # the finished runs that a guess at a duration rests on
_PLACING = ("status", "priority", "place", "label", "group")


def _order(run: Record) -> tuple[int, int, int]:
    if run["status"] == "running":
        return 0, 0, run["id"]
    if run["status"] in ("queued", "waiting"):
        return 1, -run["priority"], run["place"]
    return 2, 0, -run["id"]


def _searchable(run: Record) -> str:
    words = [str(run[key]) for key in ("id", "kind", "status", "label", "group")]
    return " ".join([*words, "flagged" * bool(wording.flags(run))]).lower()


class Board:
    """`ordered` has what is running, the queue in its order, then what has ended, newest first."""

    def __init__(self, browser: Browser, select: int | None = None) -> None:
        self.browser, control = browser, browser.control()
        self.revision, self.paused = control["revision"], control["paused"]
        self.runs: dict[int, Record] = {}
        newest = browser.find_runs(limit=FIRST)
        self._oldest = newest[0]["id"] if len(newest) == FIRST else 0
        self._take(newest + browser.find_runs(status="running"))
        self._take(browser.find_runs(id=select) if select else [])
        self._arrange()

    @property
    def whole(self) -> bool:
        return not self._oldest

    async def sync(self, read: Reader) -> bool:
        """Whether the runs' order has changed. While nothing has, this is one small query."""
        moved = not self.whole
        while not self.whole:
            older = await read(self.browser.runs_before, self._oldest, REST)
            self._take(older)
            self._oldest = older[-1]["id"] if len(older) == REST else 0
        control, changed, kept = await read(self._changes)
        self.revision, self.paused = control["revision"], control["paused"]
        moved |= self._take(changed)
        if kept is not None:
            self.runs = {id_: run for id_, run in self.runs.items() if id_ in kept}
        if moved := moved or kept is not None:
            self._arrange()
        return moved

    def _changes(self) -> tuple[Record, list[Record], set[int] | None]:
        """The control row, the runs that changed and, if any was deleted, the ids that are left."""
        control = self.browser.control()
        if control["revision"] == self.revision:
            return control, [], None
        changed = self.browser.runs_changed(self.revision)
        expected = len(self.runs) + sum(run["id"] not in self.runs for run in changed)
        return control, changed, self.browser.ids_unless(expected)

    def _take(self, found: Iterable[Record]) -> bool:
        """A run's dict is changed in place, so that progress alone needs no new order."""
        moved = False
        for run in found:
            run["searchable"] = _searchable(run)
            held = self.runs.setdefault(run["id"], {})
            moved = moved or any(held.get(key) != run[key] for key in _PLACING)
            held.update(run)
        return moved

    def _arrange(self) -> None:
        self.ordered = sorted(self.runs.values(), key=_order)
        self.running = [run for run in self.ordered if run["status"] == "running"]
        self.pending = [run for run in self.ordered if run["status"] in PENDING]
        self.last_end = max((run["finished"] or 0.0 for run in self.ordered), default=0.0)
        self._queued: dict[tuple[str, str], int] = {}
        for run in self.pending[len(self.running) :]:
            sort = run["kind"], run["group"]
            self._queued[sort] = self._queued.get(sort, 0) + 1
        self._took: dict[tuple[str, str | None], list[float]] = {}
        for run in self.ordered if self._queued else ():
            if run["status"] == "done" and run["attempt"] == 1:
                for group in (run["group"], None):
                    if len(took := self._took.setdefault((run["kind"], group), [])) < RECENT:
                        took.append(run["finished"] - run["started"])

    def time_left(self) -> tuple[float, bool]:
        """Seconds until the queue is empty, and whether every run could be reckoned with.

        A queued run is taken to last as long as its group's, or failing that its kind's.
        """
        now, timed = time.time(), [run for run in self.running if run["expected_end"]]
        left = [max(0.0, run["expected_end"] - now) for run in timed]
        live = {(r["kind"], r["group"]): [r["expected_end"] - r["started"]] for r in timed}
        total, known = sum(left), len(timed) == len(self.running)
        for (kind, group), count in self._queued.items():
            took = self._took.get((kind, group)) or live.get((kind, group))
            took = took or self._took.get((kind, None))
            total += count * median(took or [0.0])
            known = known and bool(took)
        return max([total / max(1, len(self.running)), *left]), known
