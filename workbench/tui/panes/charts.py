from typing import ClassVar

from textual.app import ComposeResult
from textual.widget import Widget

from plots.export import as_csv
from workbench.tui.panes.base import LivePlots, Pane
from workbench.tui.widgets.chart import Gallery


class Charts(Pane):
    """Every chart of the run, a panel at a time."""

    KEYS: ClassVar = {", .": "chart", "s": "save", "y": "copy CSV"}

    def compose(self) -> ComposeResult:
        self.gallery = Gallery()
        yield self.gallery

    @property
    def target(self) -> Widget:
        return self.gallery.list

    def reset(self) -> None:
        self.live = LivePlots(self.read, self.run)

    async def catch_up(self) -> None:
        async for plots in self.live.changes(self.run["status"] == "running"):
            self.gallery.show(plots)

    def step(self, by: int) -> None:
        self.gallery.step(by)

    def copied(self) -> tuple[str, str] | None:
        panel = self.gallery.list.current
        return panel and (as_csv(panel[0]).decode(), "the chart's numbers, as CSV")
