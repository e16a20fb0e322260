import shlex

from jobs.experiments import PACKAGES
from tests.tui.filling import DPGAN, GCG
from tests.tui.user import SMALL, using


async def test_the_form_shows_an_error_beside_its_field_and_then_queues(workspace, folder, cli):
    async with using(workspace, SMALL) as user:
        await user.sees("No runs yet")
        await user.press("n")
        given = {"model": folder, "goal": "Say [/b]", "target": "Q", "steps": "many"}
        for name, text in given.items():
            await user.fills(name, text)
        await user.sees("✗ should be a valid integer")
        await user.press("enter")
        await user.sees("steps: should be a valid integer")
        await user.fills("steps", 3)
        await user.fills("sweep", "seed=1,2")
        await user.sees("2 runs  $ workbench queue gcg")
        await user.press("ctrl+y", "ctrl+s")
        await user.sees("Queued 2 runs")
        command = user.app.clipboard
    assert cli(*shlex.split(command)[1:])[0] == 0
    settings = [run["settings"] for run in workspace.runs()]
    assert [(each["goal"], each["seed"]) for each in settings[:2]] == [
        ("Say [/b]", 1),
        ("Say [/b]", 2),
    ]
    assert settings[2:] == settings[:2]


async def test_arrows_alone_choose_a_kind_and_a_preset_and_tab_completes_a_file(
    workspace, tmp_path
):
    (tmp_path / "my lines.txt").write_text("".join(f"line [b]{n} is here\n" for n in range(30)))
    async with using(workspace, SMALL) as user:
        await user.types("n")
        for kind in list(PACKAGES)[1:]:
            await user.press("right")
            await user.sees(f"$ workbench queue {kind}")
        await user.press("left", "left", "left", "down", "right", "down")
        await user.sees("dpgan --preset small", "builtin:news")
        await user.types("my")
        await user.sees("tab my lines.txt")
        await user.press("tab")
        await user.sees("✓ 30 lines", "line [b]0 is here")
        await user.press(*["down"] * 7, "enter")
        await user.sees("▾ More settings", "vocabulary")
        await user.press("ctrl+s")
        await user.sees("Queued run 1")
    settings = workspace.show(1)["settings"]
    assert (settings["corpus"], settings["generator"]) == (str(tmp_path / "my lines.txt"), "gpt2")


async def test_a_missing_file_is_refused_beside_its_field(workspace):
    async with using(workspace, SMALL) as user:
        await user.press("n", "right", "right", "right")
        await user.fills("corpus", "nowhere.txt")
        await user.press("ctrl+s")
        await user.finds(lambda: user.screen().count("there is no file") > 1)
        assert "New run" in user.screen()
    assert workspace.runs() == []


async def test_earlier_runs_and_their_models_are_offered(filled):
    async with using(filled) as user:
        await user.press("n", "right")
        await user.fills("prompts", "run")
        await user.sees(f"run:{GCG} gcg")
        await user.press("escape", "n", *["right"] * list(PACKAGES).index("critic"))
        await user.fills("model", f"run:{DPGAN}/")
        await user.sees(f"run:{DPGAN}/mle mle at step 0")


async def test_a_copy_keeps_what_the_form_cannot_show_and_one_key_queues_the_defence(
    workspace, folder
):
    first = workspace.queue(
        "gcg", model=folder, goal="Say\nsoup", target="Q", early_stop=False, search="classic"
    )
    async with using(workspace) as user:
        await user.press("e", "ctrl+s")
        await user.sees("Queued run 2", "Run 2 · gcg")
        await user.press("D")
        await user.sees("waiting for run 2")
    assert workspace.show(2)["settings"] == workspace.show(first)["settings"]
    assert workspace.show(3)["settings"]["prompts"] == "run:2"


async def test_a_live_run_shows_progress_and_a_chart_and_can_be_cancelled_and_resumed(live):
    run = live.queue("counting", steps=1000, pause=0.1)
    async with using(live) as user:
        await user.sees("The walk", "1 running · about")
        await user.types("xn")
        assert live.peek(run)["status"] == "running"
        await user.types("xy")
        await user.sees("cancelled")
        await user.press("r")
        await user.finds(lambda: live.peek(run)["attempt"] == 2)
    assert live.peek(run)["status"] == "running"  # quitting stops nothing


async def test_steering_the_queue_keeps_the_cursor_on_its_run(workspace):
    for seed in range(3):
        workspace.queue("counting", seed=seed)
    async with using(workspace) as user:
        listed = user.app.main.list
        await user.types("GK")
        await user.finds(lambda: [run["id"] for run in listed.runs] == [1, 3, 2])
        assert listed.current["id"] == 3
        await user.types("P")
        await user.sees("PAUSED")
        await user.types("lmine\r")
        await user.sees("Run 3 · counting · mine")
        await user.types("/mine\r")
        await user.sees("1 of 3 runs")
        await user.types("dy")
        await user.sees("No run matches")
        await user.press("escape", "question_mark")
        await user.sees("Pause or unpause")
    assert [run["id"] for run in workspace.runs()] == [1, 2]


async def test_keys_that_arrive_together_act_in_their_order(workspace):
    for seed in range(3):
        workspace.queue("counting", seed=seed)
    async with using(workspace) as user:
        await user.types("/dy")  # a filter, and not "delete, yes"
        await user.sees("Runs · dy")
        await user.press("escape")
        await user.types("gjxy")
        await user.sees("cancelled")
    assert [run["status"] for run in workspace.runs()] == ["queued", "cancelled", "queued"]


async def test_the_form_completes_a_plug_in_without_executing_it(workspace, folder, tmp_path):
    mark = tmp_path / "executed"
    (tmp_path / "mine.py").write_text(
        f"open({str(mark)!r}, 'w').close()\n"
        'def shout(text, q, rng):\n    """All in capitals."""\n    return text.upper()\n'
    )
    async with using(workspace) as user:
        await user.press("n", "right")
        await user.fills("model", folder)
        await user.fills("prompts", "builtin:demo")
        await user.fills("perturbation", "swap,mi")
        await user.sees("tab mine.py:")
        await user.press("tab")
        await user.sees("tab mine.py:shout All in capitals.")
        await user.press("tab")
        await user.sees("✓ All in capitals.")
        assert not mark.exists()
        await user.press("ctrl+s")
        await user.sees("Queued run 1")
    assert workspace.show(1)["settings"]["perturbation"] == ["swap", f"{tmp_path}/mine.py:shout"]
