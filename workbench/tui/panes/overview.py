from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from workbench import tables, wording
from workbench.browsing import Record
from workbench.tui.panes.base import LivePlots, Pane
from workbench.tui.query import Query
from workbench.tui.text import FLAG, MUTED, STATUS, WARNING, cell, flow, plain, row, stack
from workbench.tui.widgets.chart import ChartView, panels_of
from workbench.tui.widgets.lines import Block, Lines
from workbench.tui.widgets.rows import Rows
from workbench.tui.widgets.table import ResultsTable
from workbench.wording import Result

CHART = 13  # lines that the numbers leave for the rest; they scroll
BAR = 48  # cells
SHOWN = 300  # characters of the latest sample


class Overview(Pane):
    """Progress, headline numbers, the main chart and the latest sample."""

    KEYS: ClassVar = {"enter": "samples behind a number", ", .": "chart"}

    @dataclass
    class Asked(Message):
        """The user wants the samples behind a number."""

        role: str
        where: Query

    def compose(self) -> ComposeResult:
        self.standing, self.trouble, self.latest = Lines(), Block(), Lines(id="latest")
        self.numbers: Rows[Result] = Rows(self._line, id="numbers")
        self.table, self.legend, self.chart = ResultsTable("table"), Lines(), ChartView()
        self.table.display = self.legend.display = False
        yield from (self.standing, self.trouble, self.numbers, self.table, self.legend)
        yield from (self.chart, self.latest)

    @property
    def keys(self) -> dict[str, str]:
        own = {"← →": "column", "o": "sort"} if self.table.display else {}
        return (
            ({"v": "review"} if wording.reviewable(self.run, self.result) else {}) | self.KEYS | own
        )

    @property
    def result(self) -> Result | None:
        """The number under the cursor."""
        return self.table.result if self.table.display else self.numbers.current

    @property
    def target(self) -> Widget:
        return self.table if self.table.display else self.numbers

    @property
    def sample(self) -> Record | None:
        return self._sample

    def reset(self) -> None:
        self.live, self.index = LivePlots(self.read, self.run), 0
        self._sample: Record | None = None
        self.corrected: dict[str, Record] = {}
        self._corrected_at: int | None = None
        self.table.column, self.table.sorted_by = 0, None
        self._show_table()

    async def catch_up(self) -> None:
        run = self.run
        needs = (
            await self.read(self.read.browser.needs, run["id"])
            if run["status"] == "waiting"
            else []
        )
        # Once it is done, its main kind of sample says more than whatever was stored last.
        roles = wording.views_of(run["kind"]).columns if run["status"] == "done" else ()
        role = next(iter(roles), None)
        self._sample = await self.read(self.read.browser.latest_sample, run["id"], role)
        if run["status"] == "done" and self._corrected_at != run["revision"]:
            self.corrected = await self.read(self.read.workspace.corrected, run["id"])
            self._corrected_at = run["revision"]
        async for _ in self.live.changes(self.run["status"] == "running"):
            self.step(0)
            self._show(needs)
        self._show(needs)

    def step(self, by: int) -> None:
        panels = panels_of(self.live.plots)
        self.index = (self.index + by) % (len(panels) or 1)
        place = f"‹ {self.index + 1}/{len(panels)} ›" * (len(panels) > 1)
        self.chart.show(panels[self.index] if panels else None, place)

    def reorder(self, backwards: bool) -> None:
        if self.table.display:
            self.table.sort(backwards)
            self._show_legend()

    def on_rows_moved(self) -> None:
        self._show_legend()

    def _show_legend(self) -> None:
        """What there is to say of the number under the cursor."""
        result, lines = self.result, []
        fixed = result and self.corrected.get(result.key)
        if self.table.display:
            lines = [self.table.about(), plain(self.table.table.legend, MUTED)]
        if result and fixed:
            own = wording.corrected(result.key, result.headline, fixed)
            shown = [plain(f"Corrected: {own.text} {own.interval}", "bold")] * self.table.display
            told = [plain(sentence, MUTED) for sentence in wording.correction(fixed)]
            lines[1:] = flow([*shown, *told], self.size.width, " ")
        self.legend.display = bool(lines)
        self.legend.show(*lines)

    def _show_table(self) -> None:
        """It stands in place of the list of numbers."""
        layout = wording.views_of(self.run["kind"]).table
        rows = tables.rows(self.run, layout) if layout else []
        focused = self.target.has_focus
        self.table.display = bool(rows)
        self.numbers.display, self.latest.display = not rows, not rows
        if layout and rows:
            self.table.fill(rows, layout)
        self._show_legend()
        if focused:
            self.target.focus()

    def on_resize(self) -> None:
        room = max(2, self.size.height - CHART - 2)
        self.numbers.styles.height = max(1, min(len(self.numbers.items), room))

    def on_rows_opened(self, event: Rows.Opened) -> None:
        event.stop()
        if (result := self.result) and (headline := result.headline).role:
            where = {**headline.where, **headline.shown}
            self.post_message(self.Asked(headline.role, Query.of(where, self.run["summary"])))

    def _show(self, needs: list[int]) -> None:
        run = self.run
        symbol, colour = STATUS[run["status"]]
        trouble = [plain(f"{FLAG} {flag}", WARNING) for flag in wording.flags(run)]
        state = wording.state(run) + (f" for run {wording.value(needs)}" if needs else "")
        if run["status"] == "failed":
            state, trouble = "failed", [plain(run["error"], colour), *trouble]
        line = plain(f"{symbol} {state}", f"bold {colour}")
        if run["status"] in ("failed", "cancelled"):
            line += plain(" (r resumes it)", MUTED)
        done = round(run["progress"] * BAR)
        progress = [plain("━" * done, colour) + plain("─" * (BAR - done), "$edge")]
        self.standing.show(line, *progress * (run["status"] == "running"))
        self.trouble.show(stack(trouble))
        results = list(wording.results(run | {"corrected": self.corrected}).values())
        if results != self.numbers.items:
            self.numbers.show(results)
            self._labels = max((len(result.headline.label) for result in results), default=0)
            self.on_resize()
        self._show_table()
        self.latest.show(*self._latest())

    def _line(self, result: Result, width: int) -> Content:
        leads_on = result.headline.role and self.numbers.has_focus
        return row(
            cell(result.headline.label, min(self._labels, max(width // 2, width - 30)) + 1),
            plain(result.text.ljust(5), "bold $text-accent" if result.headline.rate else "bold"),
            plain(f" {result.interval}", MUTED),
            plain("›" * bool(leads_on), "$text-primary"),
        )

    def _latest(self) -> list[Content]:
        if not (sample := self._sample):
            return [Content(), Content()]
        prompt, text = sample["prompt"], sample["text"]
        if not prompt or text in ("", sample.get("suffix")):
            prompt, text = "", prompt or text
        return [
            row(cell("latest", 6, MUTED), plain(prompt[:SHOWN] or sample["role"], MUTED)),
            row(cell("→", 6, MUTED, right=True), plain(text[:SHOWN])),
        ]
