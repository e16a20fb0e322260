"""The runs in sections: running, queued, ended since the last visit, and ended earlier."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from textual.content import Content

from workbench import wording
from workbench.browsing import Record
from workbench.tui.query import Query
from workbench.tui.text import FLAG, HEADING, MUTED, STATUS, WARNING, cell, plain, row
from workbench.tui.widgets.rows import Rows

RUNNING, QUEUE, NEWS, EARLIER, ENDED = "Running", "Queue", "Since last visit", "Earlier", "Ended"
OPEN_UP_TO = 8  # a larger group starts folded
_ID = itemgetter("id")


@dataclass
class Group:
    """Runs under one heading: those of a group within a section, or all that are news."""

    section: str
    name: str
    runs: list[Record]
    folded: bool = False

    @property
    def title(self) -> str:
        return self.name or self.section

    @cached_property
    def tally(self) -> Content:
        counts = Counter(run["status"] for run in self.runs)
        parts = [plain(f"{s}{counts[k]}", ink) for k, (s, ink) in STATUS.items() if counts[k]]
        flagged = sum(bool(wording.flags(run)) for run in self.runs)
        return row(*parts, *[plain(f"{FLAG}{flagged}", WARNING)] * bool(flagged))


Entry = Record | Group | str  # a run, a heading that can be chosen, or a section's name


class RunList(Rows[Entry]):
    def __init__(self, seen: float | None) -> None:
        """`seen` is when the last run ended that the user has seen. A first visit has none."""
        super().__init__(self._line, id="runs")
        self.seen = seen
        self.marked: set[int] = set()
        self.filter = Query()
        self.runs: Sequence[Record] = []
        self._folded: dict[tuple[str, str], bool] = {}
        self._within: dict[int, Group] = {}  # by run
        self._digits = 1

    @property
    def run(self) -> Record | None:
        return self.current if isinstance(self.current, dict) else None

    @property
    def under_cursor(self) -> list[Record]:
        if isinstance(self.current, Group):
            return self.current.runs
        return [self.run] if self.run else []

    @property
    def chosen(self) -> list[int]:
        """The marked runs, or else those under the cursor."""
        return sorted(self.marked or (run["id"] for run in self.under_cursor))

    def stops_at(self, item: Entry) -> bool:
        return not isinstance(item, str)

    def fill(self, runs: Sequence[Record], select: int | None = None) -> None:
        """The cursor stays on its run or heading, wherever that moves."""
        self.runs, self._within, was = runs, {}, self.current
        matching = self.filter.select(runs, itemgetter("searchable"), _named)
        select = select or (self.run or {}).get("id")
        entries = self._entries(matching, select)
        self._digits = len(str(max(map(_ID, runs), default=0)))
        self.empty = "No run matches. esc shows all." if self.filter else "No runs."
        shown = f"{len(matching):,} of " * bool(self.filter) + wording.count(len(runs), "run")
        self.border_title = plain(f"Runs · {self.filter.typed}" if self.filter else "Runs")
        self._say_count(shown)
        self.show(entries, _place(entries, select, was))

    def fold(self, folded: bool | None = None) -> None:
        """The group under the cursor, or round it. None turns it the other way."""
        group = self._within.get(self.run["id"]) if self.run else self.current
        if isinstance(group, Group):
            self._folded[group.section, group.name] = not group.folded if folded is None else folded
            if self._folded[group.section, group.name]:
                self.cursor = next(i for i, entry in enumerate(self.items) if entry is group)
            self.fill(self.runs)
            self.action_step(0)

    def mark(self) -> None:
        ids = {run["id"] for run in self.under_cursor}
        self.marked = self.marked - ids if ids <= self.marked else self.marked | ids
        self._say_count(self._count)
        self.redraw()

    def unmark(self) -> None:
        self.marked = set()
        self.fill(self.runs)

    def _say_count(self, count: str) -> None:
        self._count = count
        self.border_subtitle = plain(f"{len(self.marked):,} marked · " * bool(self.marked) + count)

    def _entries(self, runs: Iterable[Record], select: int | None) -> list[Entry]:
        sections: dict[str, list[Record]] = {RUNNING: [], QUEUE: [], NEWS: [], ENDED: []}
        seen = float("inf") if self.seen is None else self.seen
        for run in runs:
            if run["finished"] is None:
                sections[RUNNING if run["status"] == "running" else QUEUE].append(run)
            else:
                sections[NEWS if run["finished"] > seen else ENDED].append(run)
        entries: list[Entry] = []
        for section, own in sections.items():
            if not own:
                continue
            if section != NEWS:
                entries.append(EARLIER if section == ENDED and sections[NEWS] else section)
            else:
                entries.append(news := Group(NEWS, "", own, self._folded.get((NEWS, ""), False)))
                if news.folded and all(run["id"] != select for run in own):
                    continue
            for name, members in _grouped(own, in_order=section == QUEUE):
                if not name or len(members) < 2 or section == RUNNING:
                    entries += members
                    continue
                large = len(members) > OPEN_UP_TO and not self.filter
                group = Group(section, name, members, self._folded.get((section, name), large))
                if group.folded and any(run["id"] == select for run in members):
                    group.folded = self._folded[section, name] = False
                entries.append(group)
                if not group.folded:
                    entries += members
                    self._within.update(dict.fromkeys(map(_ID, members), group))
        return entries

    def _line(self, entry: Entry, width: int) -> Content:
        if isinstance(entry, str):
            return row(
                plain(entry, f"bold {MUTED}"), plain("─" * (width - len(entry) - 2), "$edge")
            )
        if isinstance(entry, Group):
            title = f"{'▸' if entry.folded else '▾'} {entry.title}"
            style = HEADING if entry.name else "bold $text-accent"
            return row(cell(title, width - entry.tally.cell_length - 2, style), entry.tally)
        symbol, colour = STATUS[entry["status"]]
        gist = plain(wording.gist(entry), colour)
        if wording.flags(entry):
            gist = row(plain(FLAG, WARNING), gist)
        lead = ("│", "$edge") if entry["id"] in self._within else (" ", "")
        start = row(
            plain(*(("●", "$text-accent") if entry["id"] in self.marked else lead)),
            plain(symbol, colour),
            cell(entry["id"], self._digits, MUTED, right=True),
            plain(entry["kind"], "bold"),
        )
        room = max(1, width - start.cell_length - gist.cell_length - 3)
        about = cell(entry["label"] or wording.subject(entry), room, MUTED * (not entry["label"]))
        return row(start, about, gist)


def _named(run: Record, name: str) -> object:
    """A column of the run, or else a setting, or else a result."""
    return run[name] if name in run else run["settings"].get(name, run["summary"].get(name))


def _grouped(runs: list[Record], in_order: bool) -> list[tuple[str, list[Record]]]:
    """A group stands where its first run does. `in_order` joins only runs that are neighbours."""
    if in_order:
        return [(name, list(own)) for name, own in groupby(runs, itemgetter("group"))]
    groups: dict[object, tuple[str, list[Record]]] = {}
    for run in runs:
        if (key := run["group"] or run["id"]) in groups:
            groups[key][1].append(run)
        else:
            groups[key] = run["group"], [run]
    return list(groups.values())


def _place(entries: list[Entry], select: int | None, was: Entry | None) -> int | None:
    """Where that run is, or that heading. With neither: the news, or else the first run."""
    if select:
        found = (i for i, e in enumerate(entries) if isinstance(e, dict) and e["id"] == select)
        return next(found, None)
    wanted = (was.section, was.name) if isinstance(was, Group) else (NEWS, "")
    for index, entry in enumerate(entries):
        if isinstance(entry, Group) and (entry.section, entry.name) == wanted:
            return index
    return None if was else next((i for i, e in enumerate(entries[:3]) if isinstance(e, dict)), 0)
