import csv
import math
from dataclasses import replace

import pytest

from plots.charts import Chart, Views
from plots.export import save_plots
from plots.overlay import overlay
from plots.rewards import shades
from plots.shaping import shape

CHART = Chart("rate", "Rate", "line", {"asr": "success"}, "copies", "N", "Rate", ("q",), rate=True)


def metric(value, copies, q=5):
    return {"name": "asr", "step": 0, "value": value, "n": 10, "dims": {"copies": copies, "q": q}}


def test_points_are_ordered_the_last_value_holds_and_nan_is_left_out():
    rows = [metric(0.9, 4), metric(0.5, 2), metric(0.0, 4), metric(math.nan, 6)]
    (plot,) = shape(Views((CHART,), dims={"q": "q = {}"}), {"one": rows})
    assert [(row["series"], row["x"], row["y"]) for row in plot.table()] == [
        ("q = 5", 2, 0.5),
        ("q = 5", 4, 0),
    ]
    assert plot.table()[1]["high"] == pytest.approx(0.2775, abs=1e-4)


@pytest.mark.parametrize("kind", ["line", "bar", "heatmap", "scatter", "ranking"])
@pytest.mark.parametrize(
    ("format", "magic"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_each_kind_exports_with_its_numbers_whatever_its_labels_say(tmp_path, kind, format, magic):
    runs = {"=run $\\frac{$ \x1b": [metric(0.5, 2)], "_other": [metric(0.25, 2)]}
    plots = shape(Views((replace(CHART, kind=kind),)), runs)
    figure, table = save_plots(plots, tmp_path / "out", "x", format)
    assert figure.read_bytes().startswith(magic)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [float(row["y"]) for row in rows] == [0.5, 0.25]
    assert (rows[0]["panel"] or rows[0]["series"]).startswith("'=run")


def test_an_export_overwrites_nothing_and_repeats_nothing(tmp_path):
    (tmp_path / "x-rate.csv").write_text("mine")
    plots = shape(Views((CHART,)), {"": [metric(0.5, 2)]})
    for _ in range(2):
        assert [p.name for p in save_plots(plots, tmp_path, "x", "pdf")] == [
            "x-rate-2.pdf",
            "x-rate-2.csv",
        ]
    assert (tmp_path / "x-rate.csv").read_text() == "mine"


def test_a_ranking_has_evenly_spaced_columns_from_the_highest_down():
    rows = [metric(p, x, q) for x in range(201) for q, p in (("b", 8e-8), ("a", x / 200))]
    (plot,) = shape(Views((replace(CHART, kind="ranking"),)), {"": rows})
    columns = plot.ranking("", 5)
    assert list(columns) == [0, 50, 100, 150, 200]
    assert (columns[0], columns[200]) == ([("b", 8e-8), ("a", 0)], [("a", 1), ("b", 8e-8)])


@pytest.mark.parametrize(("steps", "last"), [(False, (1.0, 1)), (True, (0.75, 2))])
def test_a_seed_that_ended_early_counts_on_only_if_its_value_holds(steps, last):
    seeds = {"1": [metric(0.5, 2)], "2": [metric(0.0, 2), metric(1.0, 4)]}
    (plot,) = overlay(Views((replace(CHART, steps=steps),)), {"": seeds})
    assert [(row["y"], row["seeds"]) for row in plot.table()] == [(0.25, 2), last]
    assert "Wilson" not in plot.note


def test_many_runs_with_many_series_get_a_panel_for_each_series():
    rows = [metric(0.5, 2, q) for q in (5, 10, 15)]
    (plot,) = overlay(Views((CHART,)), {name: {name: rows} for name in "abc"})
    assert {title: list(panel) for title, panel in plot.panels.items()} == {
        q: ["a", "b", "c"] for q in ("5", "10", "15")
    }


def test_one_huge_reward_leaves_the_others_their_shades():
    assert shades([33868, 0.4, float("nan"), 0.01, 0.4, 1.2]) == [1, 0.25, 0, 0, 0.25, 0.75]


def test_a_run_keeps_its_colour_in_a_chart_that_another_lacks():
    arms = {"a": {"a": []}, "b": {"b": [metric(0.5, 2)]}}
    (plot,) = overlay(Views((replace(CHART, series=()),)), arms)
    assert plot.panels[""]["b"].shade == 1
