from typing import ClassVar

from rich.cells import chop_cells
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widget import Widget

from plots.text import number, visible
from workbench import wording
from workbench.browsing import Record
from workbench.tui.panes.base import Pane
from workbench.tui.text import HEADING, MUTED, cell, plain, row
from workbench.tui.widgets.lines import Lines
from workbench.tui.widgets.rows import Rows
from workbench.tui.widgets.tokens import TokenText, alternatives, chance, measures, pieces, spelt

Track = tuple[str, str]  # a name and a key, recorded at many steps
RIVALS, TOKEN = 36, 14  # cells at most, for the alternatives and for a token
PROMPT = 2  # lines


class Tokens(Pane):
    """One recorded token table. On the newest, it moves on as more arrive."""

    KEYS: ClassVar = {", .": "step", "< >": "text", "o": "colour by", "p": "probe"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "move(1)", "Next token"),
        Binding("left", "move(-1)", "Previous token"),
    ]
    by = ""  # until the user chooses
    aside = RIVALS

    def compose(self) -> ComposeResult:
        self.heading, self.text, self.heads = Lines(), TokenText(), Lines()
        self.list: Rows[Record] = Rows(self._line, "This run has recorded no token tables.")
        self.rivals = Lines(id="rivals")
        yield from (self.heading, self.text, self.heads)
        yield Horizontal(self.list, self.rivals)

    @property
    def target(self) -> Widget:
        return self.list

    @property
    def sample(self) -> Record | None:
        return self._sample

    def copied(self) -> tuple[str, str] | None:
        return "".join(pieces(self.list.items)), "the text"

    def reset(self) -> None:
        self.tracks: dict[Track, list[tuple[int, int]]] = {}  # the step and number of each table
        self.last = -1
        self.at: tuple[Track, int] | None = None
        self.pinned = False
        self.table: Record | None = None
        self._sample: Record | None = None

    async def catch_up(self) -> None:
        run, browser = self.run["id"], self.read.browser
        while new := await self.read(browser.token_tables, run, self.last):
            recorded = [(name, key) for _, _, name, key in new]
            for track, (place, step, _, _) in zip(recorded, new, strict=True):
                self.tracks.setdefault(track, []).append((step, place))
            self.last = new[-1][0]
            if not self.pinned:
                # It stays with a text for as long as that is being recorded.
                track = self.at[0] if self.at and self.at[0] in recorded else recorded[-1]
                if self.run["status"] != "running":
                    track = self.at[0] if self.at else recorded[0]
                self.at = track, len(self.tracks[track]) - 1
        wanted = self.at and self.tracks[self.at[0]][self.at[1]][1]
        if wanted is not None and wanted != (self.table or {}).get("number"):
            table = await self.read(browser.token_table, run, wanted)
            about = await self.read(browser.sample, run, table["sample"] if table else None)
            self.table, self._sample = table, about
        self._show()

    def step(self, by: int) -> None:
        if self.at:
            track, index = self.at
            self._go(track, min(max(index + by, 0), len(self.tracks[track]) - 1))

    def jump(self, by: int) -> None:
        """To another text: at its last step if this is at its last, or else at the nearest."""
        if self.at:
            (here, index), order = self.at, list(self.tracks)
            track = order[(order.index(here) + by) % len(order)]
            step = self.tracks[here][index][0] if self.tracks[here][index + 1 :] else 2**63
            distances = [abs(each - step) for each, _ in self.tracks[track]]
            self._go(track, distances.index(min(distances)))

    def reorder(self, backwards: bool) -> None:
        ways = measures(self.list.items)
        self.by = ways[(ways.index(self.text.by) + (-1 if backwards else 1)) % len(ways)]
        self._show()

    def action_move(self, by: int) -> None:
        self.list.action_step(by)

    def _go(self, track: Track, index: int) -> None:
        self.at, self.pinned = (track, index), self.tracks[track][index][1] != self.last
        self.errand.ask()

    def on_rows_moved(self, event: Rows.Moved) -> None:
        event.stop()
        self._show_position()

    def on_resize(self) -> None:
        self._show()

    def _fit_text(self) -> None:
        lines = len(self.text.wrapped(self.size.width)) if self.text.positions else 0
        self.text.styles.height = 2 * min(lines, max(1, (self.size.height - 11) // 3))

    def _show(self) -> None:
        self.list.show(self.table["positions"] if self.table else [])
        self.rewarded = "reward" in measures(self.list.items)
        self.rivals.styles.width = self.aside = min(RIVALS, self.size.width * 3 // 7)
        left = self.size.width - self.aside
        self.spelling = max(5, min(TOKEN, left - 17 - 8 * self.rewarded))
        self._show_position()
        self._fit_text()
        if not (self.table and self.at):
            self.heading.show()
            self.heads.show()
            return
        (track, index), prompt = self.at, (self._sample or {}).get("prompt", "")
        step = wording.views_of(self.run["kind"]).step_name
        title = row(
            plain(" ".join(filter(None, track)), HEADING),
            plain(f"‹ {list(self.tracks).index(track) + 1}/{len(self.tracks)} ›  ", MUTED),
            plain(f"{step.lower()} {self.table['step']}", "bold"),
            plain(f"‹ {index + 1}/{len(self.tracks[track])} ›", MUTED),
        )
        # Of a long prompt, the end is what the tokens follow.
        lines = chop_cells(visible(prompt[-1000:]), max(20, self.size.width))[-PROMPT:] or [""]
        self.heading.show(title, *(plain(line, MUTED) for line in lines))
        heads = f" {'token':{self.spelling}} {'prob.':>6} {'rank':>6}"
        heads = (heads + f" {'reward':>7}" * self.rewarded).ljust(left + 3) + "likeliest here"
        self.heads.show(Content(), self.text.legend(), Content(), plain(heads, MUTED))

    def _show_position(self) -> None:
        positions, here = self.list.items, self.list.current
        by = self.by if self.by in measures(positions) else measures(positions)[0]
        self.text.show(positions, by, self.list.cursor)
        self.rivals.show(*(alternatives(here, self.aside - 2) if here else ()))

    def _line(self, position: Record, width: int) -> Content:
        reward = number(position["reward"]) if "reward" in position else ""
        return row(
            cell(spelt(position["token"]), self.spelling, "bold"),
            cell(wording.probability(chance(position)), 6, right=True),
            cell(position["rank"], 6, MUTED * (position["rank"] == 1), right=True),
            cell(reward, 7 * self.rewarded, right=True),
        )
