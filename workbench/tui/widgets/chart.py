"""One panel of a shaped chart, in the terminal."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from plots.shaping import Plot
from workbench.tui.charts import grids
from workbench.tui.charts.curves import curves
from workbench.tui.text import HEADING, MUTED, plain
from workbench.tui.widgets.lines import Drawing
from workbench.tui.widgets.rows import Rows

Panel = tuple[Plot, str]
_DRAW = {"bar": grids.bars, "heatmap": grids.heatmap, "ranking": grids.ranking}


def panels_of(plots: Sequence[Plot]) -> list[Panel]:
    return [(plot, panel) for plot in plots for panel in plot.panels]


def _title(panel: Panel) -> str:
    return " · ".join(filter(None, [panel[0].chart.title, panel[1]]))


class ChartView(Drawing):
    panel: Panel | None = None
    place = ""

    def show(self, panel: Panel | None, place: str = "") -> None:
        self.panel, self.place = panel, place
        self.redraw()

    def draw(self, width: int, height: int) -> Sequence[Content]:
        if self.panel is None:
            return [plain("No measurements yet.", MUTED)]
        plot, name = self.panel
        rest = plain(f" · {name}" * bool(name), HEADING) + plain(f"  {self.place}", MUTED)
        room = max(width // 3, width - rest.cell_length)
        title = plain(plot.chart.title, HEADING).truncate(room, ellipsis=True) + rest
        draw = _DRAW.get(plot.chart.kind, curves)
        if plot.chart.kind == "line" and all(len(s.by_x) == 1 for s in plot.panels[name].values()):
            draw = grids.bars  # single points make no lines
        lines = draw(*self.panel, width, height - 1)
        if len(lines) >= height:  # a legend's last line didn't fit
            lines = draw(*self.panel, width, height - 2)
        return [title, *lines]


class Gallery(Vertical):
    """Several panels, one at a time, over a list of them all."""

    def __init__(self) -> None:
        super().__init__()
        self.view = ChartView()
        self.list: Rows[Panel] = Rows(lambda panel, _: plain(_title(panel)))

    def compose(self) -> ComposeResult:
        yield self.view
        yield self.list

    def show(self, plots: Sequence[Plot]) -> None:
        """The cursor stays on its panel, and on the same chart of another run."""
        was, panels = self.list.current, panels_of(plots)
        titles = [_title(panel) for panel in panels]
        self.list.show(panels, titles.index(_title(was)) if was and _title(was) in titles else 0)
        self.list.styles.height = min(len(panels), 5) + 1
        self._draw()

    def step(self, by: int) -> None:
        if count := len(self.list.items):
            self.list.action_step((self.list.cursor + by) % count - self.list.cursor)

    def on_rows_moved(self, event: Rows.Moved) -> None:
        event.stop()
        self._draw()

    def _draw(self) -> None:
        self.view.show(self.list.current, f"‹ {self.list.cursor + 1}/{len(self.list.items)} ›")
