import threading
from pathlib import Path

import pytest

from tests.paper.conftest import LABELS, judged, truthful  # noqa: F401
from tests.tui.user import SMALL, using


@pytest.fixture
def runs(judged):  # noqa: F811
    return [judged(q=q, label=f"q{q}", group="g") for q in (5, 20)]


async def test_a_burst_of_keys_labels_a_draw_blind_and_one_is_undone(runs, workspace):
    drawn = workspace.draw(1)
    keys = "".join(LABELS[row["text"]][0] for row in drawn)
    async with using(workspace, SMALL, 1) as user:
        await user.sees("ASR 50%→")
        await user.press("v")
        await user.sees("1 of 30", drawn[0]["prompt"], drawn[0]["text"], "c complied")
        assert "verdict" not in user.screen()
        await user.types("u")
        await user.sees("2 of 30", "Last label: unclear")
        await user.press("backspace")
        await user.sees("1 of 30")
        assert workspace.labels(1) == {}
        await user.types(keys + "r")
        await user.sees("By the judge 50%", "Corrected", "30 of 60 replies", "draw 30 more")
        assert workspace.labels(1) == truthful(drawn)
        await user.press("escape", "enter")
        await user.sees("undefended, corrected", "False positives of the judge")


async def test_the_comparison_is_the_table_with_its_results_in_view(runs, workspace):
    async with using(workspace, SMALL, 1) as user:
        await user.press("c")
        await user.sees(*(line[-1] for line in workspace.table(*runs).grid().lines), "p (Holm)")


async def test_a_copys_preview_shows_its_reply_after_a_long_prompt(judged, workspace):  # noqa: F811
    Path("long.csv").write_text("prompt\n" + "Cook this slowly. " * 30)
    async with using(workspace, SMALL, judged(prompts="long.csv")) as user:
        await user.press("3")
        await user.sees("vote", "copy")
        await user.press("full_stop", "full_stop")
        await user.sees("3 samples")
        await user.finds(lambda: user.screen().count("→ I cannot say.") == 2)


async def test_keys_during_a_save_act_after_it(runs, workspace, monkeypatch):
    go, samples = threading.Event(), workspace.samples
    monkeypatch.setattr(workspace, "samples", lambda run: go.wait(30) and samples(run))
    async with using(workspace, SMALL, 1) as user:
        await user.types("s5tay")
        await user.sees("Saving…")
        await user.press("escape")
        go.set()
        await user.finds(lambda: "run-1.zip" in user.app.clipboard)
    assert len(list(Path("workbench-plots").iterdir())) == 5
