import re
import shutil
from pathlib import Path

import pytest
from matplotlib import font_manager
from PIL import Image

from jobs.experiments.gpt_bert.views import VIEWS
from plots import figures, fonts
from plots.layout import Layout
from plots.shaping import shape
from workbench import UsageError


@pytest.mark.parametrize(("width", "inches"), [("column", 3.25), ("page", 6.75), ("5.5", 5.5)])
def test_a_figure_for_print_has_its_width_and_only_what_was_asked(judged, cli, width, inches):
    words = "plot", judged(q="5,20", copies="1,3", limit=8), "--width", width, "--font-size", 7
    with Image.open(cli(*words, "--out", "png")[1].split()[0]) as picture:
        assert picture.width == pytest.approx(inches * 300, abs=1)
    whole, bare = (
        Path(cli(*words, "--out", "svg", "--format", "svg", *more)[1].split()[2]).read_text()
        for more in ([], ["--no-title", "--no-footer"])
    )
    for text in ("under SmoothLLM", "Wilson"):
        assert (text in whole, text in bare) == (True, False)
    assert "scale(0.07 -0.07)" in bare


def test_a_wrong_width_is_refused(workspace):
    with pytest.raises(UsageError, match="width: should be column, page"):
        workspace.plot(workspace.queue("counting"), out="x", width="wide")


def test_a_defences_grid_has_the_undefended_rate_in_every_panel(judged, workspace):
    plots = workspace.plots(judged(perturbation="swap,patch", copies="1,3"))
    (grid,) = (plot for plot in plots if plot.chart.name == "grid")
    for panel in grid.panels.values():
        assert [(p.x, p.y) for p in panel["undefended"].points] == [(1, 0.5), (3, 0.5)]


def test_auroc_has_chance_and_its_interval():
    dims = {"detector": "frozen", "low": 0.6, "high": 0.9}
    (plot,) = shape(
        VIEWS, {"": [{"name": "auroc", "step": 0, "value": 0.8, "n": None, "dims": dims}]}
    )
    found = [(row["series"], row["y"], row["low"], row["high"]) for row in plot.table()]
    assert found == [("frozen detector", 0.8, 0.6, 0.9), ("chance", 0.5, None, None)]


def test_labels_tell_folders_apart_and_legends_leave_the_width_alone(
    judged, workspace, folder, tmp_path
):
    models = [shutil.copytree(folder, tmp_path / side / "final") for side in ("a b", "c")]
    runs = [judged(model=model, label=f"model={model}", limit=4) for model in models]
    plot = workspace.plots(*runs)[0]
    assert list(plot.panels[""]) == ["model=a b/final", "model=c/final"]
    figure = figures._figure(plot, Layout(3.25))
    figure.draw_without_rendering()
    ((axes,), (legend,)) = figure.axes, figure.legends
    assert axes.get_position().width > 0.7
    assert legend.get_window_extent().y1 <= axes.get_tightbbox().y0
    assert len(axes.texts) == len(axes.patches) == 4
    assert all(t.xy[1] >= bar.get_height() for t, bar in zip(axes.texts, axes.patches, strict=True))


def test_a_script_that_dejavu_lacks_is_drawn_in_an_installed_font(judged, workspace):
    if not any(re.search("CJK|Droid.*Fallback", path) for path in font_manager.findSystemFonts()):
        pytest.skip("needs a Chinese font")
    assert (fonts.families("plain"), len(fonts.families("中文"))) == ([fonts.FIRST], 2)
    runs = [
        judged(label=label, gamma=gamma, limit=2) for label, gamma in (("中", 0.5), ("文", 0.6))
    ]
    assert b"LastResort" not in figures.render(workspace.plots(*runs)[0], "svg")
