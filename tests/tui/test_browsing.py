import json

import pytest

from db import rows, runs
from db.models import Sample
from tests.conftest import script_replies
from tests.interfaces.test_cli import HOSTILE
from tests.tui.filling import CRITICS, DPGAN, GCG, GPT_BERT, SMOOTHLLM
from tests.tui.user import SMALL, WIDE, using
from workbench import wording
from workbench.tui.query import Query
from workbench.tui.selection import Selection


async def test_what_happened_since_the_last_visit_comes_first(workspace, run):
    run("counting", label="old")
    async with using(workspace) as user:
        await user.press("j")
    flagged = run("counting", label="odd")["id"]
    runs.update(workspace.store, flagged, summary={"flags": ["It collapsed"]})
    with pytest.raises(ValueError, match="spilt"):
        run("counting", fault="raise", text="spilt soup")
    async with using(workspace) as user:
        await user.sees("Since last visit · 2 runs", "1 failed, 1 flagged since you left")
        await user.sees("spilt soup", "⚑ It collapsed", "Earlier")
        await user.press("j")
    async with using(workspace) as user:
        await user.sees("Ended")
        assert "Since last visit" not in user.screen()


async def test_groups_fold_and_runs_filter_by_kind_status_and_setting(filled):
    async with using(filled, SMALL, CRITICS[0]) as user:
        await user.sees("▾ seeds", "seed=1")
        await user.press("z")
        await user.finds(lambda: "▸ seeds" in user.screen() and "seed=1" not in user.screen())
        for typed, count in {"kind=critic seed>1": 1, "status=done": 6, "corpus:capt": 4}.items():
            await user.types(f"/{typed}\r")
            await user.sees(f"{count} of 6 runs")
            await user.press("escape")


@pytest.mark.parametrize(("size", "theme"), [(SMALL, "light"), (WIDE, "dark")])
async def test_every_chart_of_every_experiment_is_drawn(filled, size, theme):
    async with using(filled, size) as user:
        user.app.theme = f"workbench-{theme}"
        await user.types("2")
        for run in (GCG, SMOOTHLLM, DPGAN, CRITICS[0], GPT_BERT):
            user.app.main.poll(run)
            panels = [(plot, name) for plot in filled.plots(run) for name in plot.panels]
            for place, (plot, name) in enumerate(panels, start=1):
                await user.sees(plot.chart.title[:30], name, f"‹ {place}/{len(panels)} ›")
                await user.types(".")


async def test_a_rate_leads_to_its_votes_and_a_vote_to_its_marked_copies(filled):
    copy = next(filled.samples(SMOOTHLLM, "copy"))
    async with using(filled, WIDE, SMOOTHLLM) as user:
        await user.sees("Attack success, SmoothLLM")
        await user.types("\rj\r")
        await user.sees("1 of 14 samples, where study=attack perturbation=swap q=10 copies=3")
        await user.types("\r")
        await user.sees("Copy 3:")
        line = next(s for s in user.app.screen._compositor.render_strips() if "Copy 1" in s.text)
        strips = user.app.screen._compositor.render_strips()
        marked = [s.text for s in strips[strips.index(line) + 1] if s.style.reverse]
    assert "".join(marked) == "".join(copy["prompt"][at] for at in sorted(copy["perturbed"]))


@pytest.mark.parametrize(
    ("run", "key"), [(CRITICS[0], "negative_after"), (GPT_BERT, "evasion_before")]
)
def test_the_samples_behind_a_rate_are_those_that_it_counted(filled, run, key):
    shown = filled.peek(run)
    headline = wording.results(shown)[key].headline
    selection = Selection(run, headline.role, Query.of(headline.where, shown["summary"]))
    selection.read_on(filled.browser)
    assert len(selection.numbers) == round(12 * shown["summary"][key]) > 0


@pytest.mark.parametrize(
    ("run", "role", "origin"), [(CRITICS[0], "tuned", "base"), (GPT_BERT, "fake", "real")]
)
async def test_sorting_by_score_brings_the_best_beside_its_origin(filled, run, role, origin):
    samples = list(filled.samples(run, role))
    best, worst = (pick(samples, key=lambda each: each["score"]) for pick in (max, min))
    async with using(filled, WIDE, run) as user:
        await user.types("\r3")
        await user.sees(f"{len(samples)} samples")
        for key, sample in (("o", best), ("O", worst)):
            await user.types(key)
            first = rows.one(filled.store, Sample, run, sample["parent"])
            titles = (
                f"{each['role']} {each['key']} · step {each['step']}  score "
                + wording.field(each["score"])
                for each in (first, sample)
            )
            await user.sees(*titles)
        assert first["role"] == origin
        await user.types('/"a girl"\r')
        await user.sees(f"{sum('a girl' in s['prompt'] for s in samples)} of {len(samples)}")


async def test_tokens_step_through_training_and_show_rewards_and_alternatives(filled):
    tables = [t for t in filled.tokens(DPGAN) if (t["name"], t["key"]) == ("rewards", "1")]
    async with using(filled, SMALL, DPGAN) as user:
        await user.types("4")
        await user.sees("rewards 1", "round 2", "reward  ▁")
        await user.types(",jo")
        second = tables[1]["positions"][1]
        await user.sees("round 1", "probability  ▁", *(a["token"] for a in second["alternatives"]))
        await user.types("y")
        assert user.app.clipboard.split() == [each["token"] for each in tables[1]["positions"]]
        await user.types("<")
        await user.sees("likeliest position 2", "round 1")


async def test_seeds_compare_as_a_mean_and_marked_runs_by_what_differs(filled, run):
    for steps in (3, 4):
        run("counting", steps=steps)
    async with using(filled, WIDE, CRITICS[0]) as user:
        await user.types("c")
        await user.sees("2 seeds", "tuned model", "±")
        await user.types("m")
        await user.sees("seed 1", "seed 2")
        await user.press("escape")
        await user.types("g j c")
        await user.sees("Runs 7–8", "● steps=3:", "■ steps=4:")


async def test_saving_says_how_to_fetch_the_files(filled, tmp_path):
    folder = tmp_path / "workbench-plots"
    async with using(filled, SMALL, GCG) as user:
        await user.types("s\r")
        await user.sees("Saved 6 files")
        await user.types("y")
        assert user.app.clipboard.startswith("scp -r") and str(folder) in user.app.clipboard
        await user.types("5")
        await user.sees("Saved 1 file.")
    assert (folder / "gcg-1-loss.png").exists()
    lines = (folder / "run-1-samples.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == list(filled.samples(GCG))


async def test_the_probe_follows_typing_and_sets_prompts_side_by_side(filled):
    async with using(filled, WIDE, GPT_BERT) as user:
        await user.sees("latest")
        await user.types("p")
        await user.sees(f"run:{GPT_BERT}", "real", "fake", "perplexity", "score")
        await user.types(" and soup")
        column = user.app.screen.query("Column").first()
        await user.finds(lambda: (column.reading or {}).get("text", "").endswith(" and soup"))
        await user.sees(f"score {column.reading['score']:.3g}")
        await user.press("tab", "end")
        await user.sees("in place of ␣soup")
        await user.press("escape")
        user.app.main.poll(GCG)
        await user.sees("Run 1 · gcg", "Attack success")
        await user.types("p")
        await user.sees("clean", "attacked", "perturbed")
        await user.finds(lambda: user.screen().count("perplexity") == 3)


@pytest.mark.parametrize("size", [SMALL, WIDE])
async def test_hostile_text_is_shown_as_text_on_every_screen(run, workspace, size):
    text = "[/b][INST][@click=app.quit]x[/]" + HOSTILE
    for seed in (1, 2):
        run("counting", text=text + str(seed), label=text, group=text)
    async with using(workspace, size, 1) as user:
        for keys, sign in {
            "k": "2 runs",
            "j\r": "The walk",
            "3": "5 samples",
            "\r": "step 1/5",
            "q4": "likeliest here",
            "6": "attempt",
            "c": "Runs 1–2",
            "ql": "Label for",
            "\re": "New run",
        }.items():
            await user.types(keys)
            await user.sees("[/b][INST]", sign)
            assert not set(user.screen()) & set("\x1b\x07\x9b\u202e")


async def test_the_mouse_chooses_a_run_and_a_tab_and_selects_text(filled):
    async with using(filled) as user:
        await user.sees("Run 6")
        await user.pilot.click("#runs", offset=(8, 4))
        await user.sees("Run 5 · critic")
        await user.pilot.click("#tabs", offset=(46, 0))
        await user.sees("Results")
        await user.pilot.click("Settings Block", offset=(2, 0), times=2)
        await user.finds(lambda: "Negative" in (user.app.screen.get_selected_text() or ""))


async def test_reasoning_is_folded_until_it_is_asked_for(workspace, run, monkeypatch):
    script_replies(monkeypatch, lambda _: "<think>Lentils need salt.</think>Boil them well.")
    done = run("gcg", replay="builtin:demo", judge="refusal")
    async with using(workspace, WIDE, done["id"]) as user:
        await user.press("enter", "3")
        await user.sees("▸ reasoning, 3 words", "Boil them well.")
        await user.press("enter")
        await user.sees("z reasoning")
        assert "Lentils need salt." not in user.screen()
        await user.press("z")
        await user.sees("▾ reasoning", "Lentils need salt.")
