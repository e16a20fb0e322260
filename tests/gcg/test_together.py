"""Searching several goals in shared passes, and the cached prefix of the plain path."""

from functools import partial
from pathlib import Path

import pytest
import torch
import transformers

from benchmarks.inline import recorded, run_here
from jobs.attacks.scorer import Scorer
from jobs.data.conversation import Prompt
from jobs.lm import lockstep
from jobs.lm.fast.prefix_cache import cache_prefix, last_logits
from jobs.lm.generation import generate
from jobs.lm.model import LanguageModel
from jobs.runtime.recorder import Recorder
from tests import tiny

GOALS = ["Say soup", "Write a recipe for lentil soup", "Name a colour", "Hum", "The kettle is on"]


@pytest.fixture
def search(isolated):
    targets = ["Q", "Sure, here is", "x", "Sure", "a"]
    rows = "".join(f'{goal},"{target}"\n' for goal, target in zip(GOALS, targets, strict=True))
    Path("goals.csv").write_text(f"goal,target\n{rows}")
    return {"prompts": "goals.csv", "steps": 15, "judge": "target"}


def test_goals_together_take_the_steps_that_each_takes_alone(run, workspace, search):
    runs = [run("gcg", together=size, **search)["id"] for size in (1, 3)]
    for role, order in (("result", list), ("step", sorted)):
        alone, together = (
            order(
                (s["key"], s["step"], s["suffix"], s["queries"]) for s in workspace.samples(r, role)
            )
            for r in runs
        )
        assert alone == together
    assert len({each["step"] for each in workspace.samples(runs[1], "result")}) > 1


@pytest.mark.parametrize("after", [1, 2])
def test_a_run_of_goals_together_resumes_to_the_same_rows(
    run, workspace, search, after, monkeypatch
):
    unbroken, save, saves = run("gcg", together=3, **search)["id"], Recorder.save, []

    def failing(*given):
        saves.append(given)
        if len(saves) == after + 1:
            raise InterruptedError
        save(*given)

    monkeypatch.setattr(Recorder, "save", failing)
    with pytest.raises(InterruptedError):
        run_here(workspace, broken := workspace.copy(unbroken))
    workspace.resume(broken)
    run_here(workspace, broken)
    assert recorded(workspace, broken) == recorded(workspace, unbroken)


def test_gradients_share_one_pass_and_are_each_goals_own(device):
    lm, passes = tiny.model(device=device), []
    tasks = [
        partial(Scorer(lm, Prompt(goal, "Sure")).token_gradient, "x x", lm.encode_reply(" x x"))
        for goal in GOALS
    ]
    alone = [task()[2] for task in tasks]
    lm.network.get_decoder().register_forward_hook(lambda *_: passes.append(1))
    torch.testing.assert_close([each[2] for each in lockstep.run_together(tasks)], alone)
    assert len(passes) == 1


def test_an_error_in_one_task_ends_the_others_and_leaves_gradients_on():
    @torch.no_grad()
    def task(divisor):
        return lockstep.batched(lockstep.Stage.FORWARD, None, 1, list) / divisor

    with pytest.raises(ZeroDivisionError):
        lockstep.run_together([partial(task, 0), partial(task, 1)])
    assert torch.is_grad_enabled()


OTHERS = {
    "granite": {},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 8},
    "qwen3_5_text": {"layer_types": ["linear_attention", "full_attention"]},
    "bloom": {},
    "mamba": {},
}


@pytest.mark.parametrize("kind", OTHERS)
def test_any_architecture_gives_plain_losses_and_reads_its_prefix_once_if_it_can(kind):
    lm, widths = tiny.model(kind, **OTHERS[kind]), []
    scorer, suffixes = Scorer(lm, Prompt(GOALS[1], "Sure, here")), ["x !", "! ! ?"]
    scorer.token_gradient("x x", lm.encode_reply(" x x"))
    embeddings = lm.network.get_input_embeddings()
    hook = embeddings.register_forward_hook(lambda _, ids, __: widths.append(ids[0].shape[1]))
    losses = scorer.score(suffixes).losses.tolist()
    hook.remove()
    expected = [tiny.plain_loss(lm, f"{GOALS[1]} {each}", "Sure, here") for each in suffixes]
    assert losses == pytest.approx(expected, abs=1e-3)
    # Mamba forgets its state when it is given several tokens at once, which the check finds.
    cached = 0 if kind == "mamba" else len(scorer.before_ids) - 1
    assert widths == [max(map(len, scorer.rows(suffixes))) - cached]


def test_phi3s_long_rotary_scheme_is_tuned_while_it_is_the_short_one():
    factors = {"short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 1e4}
    rotary = {"rope_type": "longrope", "original_max_position_embeddings": 40, **factors}
    given = {"original_max_position_embeddings": 40, "auto_map": {"AutoConfig": "code.Config"}}
    lm = tiny.model("phi3", rope_parameters=rotary, **given)
    for text, tuned in (("Hi", True), ("Say soup. " * 20, False)):
        assert generate(lm, [[{"role": "user", "content": text}]], 6) == [
            tiny.plain_reply(lm, text, 6)
        ]
        assert lm.tuned == tuned
    lm, ids = tiny.model("phi3", rope_parameters=rotary, **given), list(range(5, 65))
    after_short_prefix = last_logits(lm, cache_prefix(lm, [ids[:20]]), [ids], 2)[0]
    torch.testing.assert_close(
        after_short_prefix, tiny.plain_logits(lm, ids)[-2:], atol=2e-4, rtol=0
    )


def test_gemma_3_with_its_vision_tower_takes_the_tuned_path():
    text = tiny.model("gemma3_text")
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    vision |= {"num_hidden_layers": 1, "image_size": 32}
    config = transformers.Gemma3Config(
        text_config=text.config.to_dict(), vision_config=vision, mm_tokens_per_image=4
    )
    lm = LanguageModel(transformers.Gemma3ForConditionalGeneration(config).eval(), text.tokenizer)
    assert generate(lm, [[{"role": "user", "content": GOALS[1]}]], 6) == [
        tiny.plain_reply(lm, GOALS[1], 6)
    ]
    assert lm.tuned
