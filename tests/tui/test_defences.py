from pathlib import Path

import pytest

from tests.conftest import script_replies
from tests.tui.user import SMALL, WIDE, using

MINE = "def refuse(prompts, respond):\n    return ['I cannot'] * len(prompts)"


@pytest.fixture
def compared(run, monkeypatch):
    script_replies(monkeypatch, lambda _: "Boil it.")
    Path("mine.py").write_text(MINE)
    run("gcg", goal="Say soup", target="Q", steps=1, judge="keyword")
    given = {"prompts": "run:1", "judge": "keyword", "question_limit": 2, "benign_limit": 3}
    run("defences", defence="self-reminder+ra-llm:q=5,smoothllm:q=5,mine.py:refuse", **given)


@pytest.mark.parametrize("size", [SMALL, WIDE])
async def test_the_table_sorts_and_each_cell_leads_to_its_samples(compared, workspace, size):
    async with using(workspace, size, 2) as user:
        await user.press("enter")
        await user.sees("Defence", "none ★", "mine.py:refuse ★", "not adaptive")

        def first():
            return min(("none ★", "mine.py:refuse ★"), key=user.screen().index)

        await user.press("o")
        await user.finds(lambda: first() == "mine.py:refuse ★")
        await user.press("right", "right", "o")
        await user.finds(lambda: first() == "none ★")
        await user.press("down")
        await user.sees("Over-refusal, self-reminder+ra-llm:q=5")
        await user.press("enter")
        pane = user.app.screen.detail.pane
        await user.finds(lambda: len(pane.selection.numbers) == 3)
    listed = [s for s in workspace.samples(2) if s["number"] in pane.selection.numbers]
    assert {(s["study"], s["defence"]) for s in listed} == {("benign", "self-reminder+ra-llm:q=5")}


@pytest.mark.parametrize(
    ("selected", "key", "expected"),
    [
        (1, "C", {"prompts": "run:1"}),
        (2, "A", {"goal": "Say soup", "surrogate": "swap", "surrogate_q": 5}),
    ],
)
async def test_one_key_opens_the_next_runs_form(compared, workspace, selected, key, expected):
    async with using(workspace, WIDE, selected) as user:
        await user.press(key)
        await user.sees("New run", "$ workbench queue")
        await user.press("ctrl+s")
        await user.sees("Queued run 3")
    settings = workspace.show(3)["settings"]
    assert expected.items() <= settings.items()
    assert key == "A" or len(settings["defence"]) == 8
