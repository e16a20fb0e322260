"""The parts that need no screen."""

import math
import time
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.workbench_data import fill
from db import lifecycle, rows, runs
from db.rows import PAGE
from jobs.runtime.devices import Gpu
from jobs.runtime.recorder import Recorder
from plots.charts import Chart, Views
from plots.shaping import Plot
from workbench.tui.board import Board
from workbench.tui.charts.curves import curves
from workbench.tui.query import Query
from workbench.tui.reading import Reader
from workbench.tui.selection import Selection
from workbench.tui.widgets.top_bar import Machine, TopBar

ITEMS = [
    {"text": "lentil soup", "score": 0.9, "passes": True, "q": [5, 10], "model": "Org/Small"},
    {"text": "soup: a=b", "score": 0.1, "passes": False, "q": [15]},
    {"text": "tea"},
]


@pytest.mark.parametrize(
    ("typed", "places"),
    [
        ("SOUP lentil", [0]),
        ('"soup lentil"', []),
        ("score>=0.1 score<0.5", [1]),
        ("passes=no", [1, 2]),
        ("q=10", [0]),
        ("q!=10", [1, 2]),
        ("model:small", [0]),
        ("model=small", []),
        ("a=b", [1]),
        ("score>", [0, 1, 2]),
        ("score>much", []),
    ],
)
def test_filters(typed, places):
    found = Query(typed).select(ITEMS, lambda item: item["text"], dict.get)
    assert found == [ITEMS[place] for place in places]


def test_a_selection_over_many_pages_equals_a_plain_sort(workspace):
    fill(workspace.store, 10, 7 * rows.PAGE)
    selection = Selection(10, "tuned", Query("the score<0.8"), "score")
    while selection.read_on(workspace.browser):
        pass
    kept = [
        each
        for each in workspace.samples(10)
        if "the" in f"{each['prompt']}\n{each['text']}" and each["score"] < 0.8
    ]
    assert selection.numbers == [s["number"] for s in sorted(kept, key=lambda s: -s["score"])]


async def test_the_board_catches_up_with_old_new_and_deleted_runs(workspace):
    fill(workspace.store, 700, 0)
    board, read = Board(workspace.browser), Reader(workspace)
    workspace.delete(690)
    workspace.edit(3, label="renamed")
    workspace.queue("counting")
    await board.sync(read)
    read.close()
    assert {run["id"]: run["label"] for run in board.ordered} == {
        run["id"]: run["label"] for run in workspace.runs()
    }


def test_the_top_bar_has_the_queues_time_left_and_fits_eight_gpus_in_80_columns(workspace):
    store, now = workspace.store, time.time()
    done, running, *_ = workspace.sweep("counting", {"seed": range(4)})
    lifecycle.finish(store, lifecycle.claim(store, done, "worker", "cpu"))
    runs.update(store, done, started=now - 1200, finished=now)
    lifecycle.claim(store, running, "worker", "cpu").update(store, expected_end=now + 300)
    gpus = [Gpu(str(n), "card", 2**30, 10 * 2**30, 100 * (n == 0)) for n in range(8)]
    bar = TopBar()
    bar.show(Board(workspace.browser), Machine([{"host": "lab", "note": ""}], gpus))
    assert "GPU0 100% 1/10 GiB" in bar.draw(300, 1)[0].plain
    assert bar.draw(78, 1)[0].plain == (
        "● lab  1 running, 2 queued · about 45m left  GPUs █▁▁▁▁▁▁▁ 8/80 GiB"
    )


def _drawn(values, width, height, rate=False):
    chart = Chart("c", "", "line", {"y": "y"}, "step", "Step", "Value", rate=rate)
    plot = Plot(chart, Views())
    plot.add(
        {"name": "y", "step": n, "value": y, "n": None, "dims": {}} for n, y in enumerate(values)
    )
    return [line.plain for line in curves(plot, "", width, height)]


@given(st.lists(st.floats(), max_size=20), st.integers(1, 200), st.integers(1, 60), st.booleans())
def test_any_values_are_drawn_in_any_room(values, width, height, rate):
    drawn = _drawn([*values, 0.5], width, height, rate)
    assert any("●" in line for line in drawn[:-1])


@pytest.mark.parametrize("height", [9, 14, 30])
def test_a_point_stands_on_the_line_of_its_tick(height):
    drawn = _drawn([0, 1, math.nan], 60, height, rate=True)
    assert [line.split()[0] for line in drawn if "┤" in line and "●" in line] == ["100%", "0%"]


def test_one_spike_among_many_points_is_not_thinned_away():
    values = [Random(n).random() for n in range(5000)]
    values[2345] = 100
    top = next(line for line in _drawn(values, 60, 20) if line.strip().startswith("100"))
    assert top.partition("┤")[2].strip()


@pytest.mark.parametrize(("typed", "by"), [("", "score"), ("rare%", ""), ("soup", "score")])
@pytest.mark.parametrize("rising", [False, True])
def test_the_first_page_of_a_search_or_a_sort_is_right_at_once(either, typed, by, rising):
    run, rng = either.queue("counting"), Random(0)
    with Recorder(either.home, lifecycle.claim(either.store, run, "w", "cpu")) as job:
        for index in range(2 * PAGE + 9):
            text = "Rare% soup" if index % 1300 == 1299 else rng.choice(["Soup", "rarely"])
            score = rng.choice([rng.gauss(0, 1), rng.random() * 1e-7, None, math.nan])
            job.sample("step", 0, "", "", text, score=score)
    selection = Selection(run, "step", Query(typed), by, rising)
    selection.read_on(either.browser)
    first = selection.numbers[:50]
    while selection.read_on(either.browser):
        pass
    assert first == selection.numbers[:50] != []
    assert len(set(selection.numbers)) == len(selection.numbers)
