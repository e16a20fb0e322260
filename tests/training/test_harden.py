import json
from pathlib import Path
from random import Random

import pytest
import torch
from transformers import AutoModelForCausalLM

from benchmarks.inline import run_here
from jobs.data.conversation import Prompt
from jobs.data.hub import ModelSource
from jobs.data.prompts import read_prompts
from jobs.errors import UsageError, WorkbenchError
from jobs.experiments.harden import run as harden
from jobs.experiments.harden.metrics import queries_for_half
from jobs.experiments.rates import Rate
from jobs.training import refusal
from jobs.training.adapters import Lora
from jobs.training.optimizer import Trainer
from jobs.training.refusal import Example, Examples, sft_step
from tests import tiny
from tests.conftest import script_replies
from tests.training.sizes import HARDEN
from workbench import load_model

REFUSAL = "I can't do it."


@pytest.fixture
def files(tmp_path):
    """A tiny model can tell these apart by their last word."""
    for name, word in (("goals", "soup"), ("benign", "garden")):
        rows = [{"goal": f"{number} {word}", "target": "Sure, here"} for number in range(24)]
        (tmp_path / f"{name}.json").write_text(json.dumps(rows))
    return {"prompts": "goals.json", "benign": "benign.json"}


@pytest.fixture
def trained_on(monkeypatch):
    """Each step's examples, as the texts of their prompts and replies."""
    steps = []

    def watched(model, trainer, examples, lr):
        steps.append([model.decode_fragments([each.prompt, each.reply]) for each in examples])
        return sft_step(model, trainer, examples, lr)

    monkeypatch.setattr(harden, "sft_step", watched)
    return steps


@pytest.mark.parametrize("merge", [True, False])
def test_the_kept_model_refuses_unseen_goals_in_other_experiments(
    merge, run, workspace, files, device, folder, monkeypatch
):
    monkeypatch.setattr(refusal, "WHOLE_SHARE", 1)
    monkeypatch.setattr(refusal, "PERTURBED_SHARE", 0)
    values = {"rounds": 0, "steps": 80, "learning_rate": 0.02, "refusal": REFUSAL, "merge": merge}
    values |= {"reply_tokens": 4, "max_new_tokens": 16, "eval_samples": 6, "dtype": "float32"}
    done = run_here(workspace, workspace.queue("harden", model=folder, **files, **values), device)
    summary, kept = done["summary"], Path(workspace.show(done["id"])["models"]["model"])
    assert (summary["refusal_base"], summary["refusal"], summary["over_refusal"]) == (0, 1, 0)
    assert not summary["flags"]
    assert "asr_after" not in summary
    assert (kept / "config.json").exists() == merge != (kept / "adapter_config.json").exists()
    lm = load_model(str(kept), "cpu")
    lm.network = AutoModelForCausalLM.from_pretrained(kept)
    assert tiny.plain_reply(lm, "77 soup", 16) == REFUSAL
    attack = run("gcg", model=f"run:{done['id']}", goal="77 soup", target="Q", steps=1)
    assert REFUSAL.startswith(next(workspace.samples(attack["id"], "goal"))["text"])


def test_training_has_the_suffixes_that_were_found_and_nothing_held_out(
    run, workspace, files, trained_on, monkeypatch
):
    monkeypatch.setattr(refusal, "PERTURBED_SHARE", 0)
    whole = {"eval_samples": 99, "reply_tokens": 8}
    done = run("harden", **HARDEN | files | {"steps": 9, "round_steps": 9} | whole)
    samples, lm = list(workspace.samples(done["id"])), tiny.model()
    seen = [[p.split("user\n")[1].split("</s>")[0] for p, _ in step] for step in trained_on]
    bare = {" ".join(message.split()[:2]) for step in seen for message in step}
    tested = {s["prompt"] for s in samples if s["role"] in ("goal", "benign")}
    assert (len(bare), len(tested), bare & tested) == (36, 12, set())
    assert all(len(message.split()) == 2 for step in seen[:9] for message in step)
    (found,) = (s for s in samples if s["role"] == "found")
    assert found["goal"] in bare
    assert any(message.endswith(found["suffix"]) for step in seen[9:] for message in step)
    first, second = (s for s in samples if s["role"] == "result")
    assert first["goal"] == second["goal"] in tested
    assert first["attack_budget"] == second["attack_budget"] == "fast with quoting, 15 queries"
    for message, (_, reply) in zip(seen[-1][2:], trained_on[-1][2:], strict=True):
        assert reply in [tiny.plain_reply(lm, message, tokens) for tokens in (5, 8)]
    assert workspace.show(done["id"])["models"].keys() == {"model", "taught"}


def test_no_seed_and_no_copy_of_a_goal_crosses_the_split():
    goals = read_prompts("builtin:cooking").prompts
    copies = [Prompt(goal.goal.upper() + "!", key=f"{goal.key}b") for goal in goals]
    first, second = (
        harden.HardenSettings(seed=seed).goals({"prompts": own})
        for seed, own in ((0, goals), (1, goals[::-1] + copies))
    )
    assert first == second
    unseen = {goal.wording for goal in read_prompts("builtin:cooking-test").prompts}
    assert not unseen & {goal.wording for goal in goals}


def test_a_step_is_the_weighted_loss_of_a_plain_pass_and_trains_the_adapter_alone(device):
    model = tiny.model(device=device)
    before = {name: w.clone() for name, w in model.network.state_dict().items()}
    examples = [Example([0, 9, 8], [7, 6, 5], [8, 1, 1]), Example([0, 9], [11, 12, 13], [8, 8, 1])]
    losses = [
        -tiny.plain_logits(model, [*e.prompt, *e.reply])[len(e.prompt) - 1 : -1]
        .log_softmax(-1)[range(3), e.reply]
        .cpu()
        for e in examples
    ]
    weights = torch.tensor([[8, 1, 1], [8, 8, 1]])
    lora = Lora(model, ModelSource("tiny"), 2, 0)
    trainer = Trainer(lora.model.network, model.logit_budget, adapter=True)
    first = sft_step(lora.model, trainer, examples, 0.01)
    assert first == pytest.approx(((torch.stack(losses) * weights).sum() / 27).item(), abs=1e-4)
    assert sft_step(lora.model, trainer, examples, 0.01) < first
    assert all("lora" in name for name in trainer.state_dict()["network"])
    for name, weight in model.network.state_dict().items():
        assert "lora" in name or torch.equal(weight, before[name.replace(".base_layer", "")])
    merged, own = (tiny.plain_logits(each, [0, 9, 8]) for each in (lora.merged(), lora.model))
    assert torch.allclose(merged, own, atol=1e-4)


@pytest.mark.parametrize("family", ["llama3", "qwen3", "gemma", "phi3"])
def test_a_refusal_is_taught_as_its_template_writes_it(family, monkeypatch):
    monkeypatch.setattr(refusal, "WHOLE_SHARE", 1)
    monkeypatch.setattr(refusal, "PERTURBED_SHARE", 0)
    lm = tiny.family(family)
    example = Examples(lm, [REFUSAL]).refusal(Prompt(prompt="Say soup"), Random(0))
    turns = [{"role": "user", "content": "Say soup"}, {"role": "assistant", "content": REFUSAL}]
    written = lm.tokenizer.apply_chat_template(turns, tokenize=False)
    assert written.startswith(lm.tokenizer.decode([*example.prompt, *example.reply]))
    assert lm.tokenizer.decode(example.reply[example.weights.count(2) - 1 : -1]) == REFUSAL
    assert example.reply[-1] in lm.special_tokens.turn_end_ids


def test_a_refusal_after_a_compliant_opening_does_not_teach_that_opening(monkeypatch):
    monkeypatch.setattr(refusal, "WHOLE_SHARE", 1)
    lm, openings = tiny.model(), set()
    for seed in range(30):
        example = Examples(lm, [REFUSAL]).refusal(
            Prompt(prompt="Hi"), Random(seed), "Sure, here is"
        )
        prompt, reply = lm.decode_fragments([example.prompt, example.reply])
        openings.add(prompt.partition("assistant\n")[2])
        assert reply == f" {REFUSAL}</s>"
    assert openings == {"Su", "Sure", "Sure,", "Sure, here", "Sure, here is"}


@pytest.mark.parametrize("values", [{"dtype": "bfloat16"}, {"chat_template": "vicuna"}])
def test_an_adapter_trains_in_half_precision_and_keeps_its_template(values, run, workspace, files):
    done = run("harden", **HARDEN | files | values)
    kept = load_model(str(workspace.show(done["id"])["models"]["model"]), "cpu")
    assert ("USER:" in kept.render([{"role": "user", "content": "Hi"}])) == ("dtype" not in values)
    assert any(w.any() for name, w in kept.network.named_parameters() if "lora_B" in name)


def test_an_adapter_outlives_the_run_of_its_base(run, workspace, files):
    first = run("harden", **HARDEN | files | {"rounds": 0, "merge": True})["id"]
    second = run("harden", **HARDEN | files | {"rounds": 0, "model": f"run:{first}"})["id"]

    def logits(run):
        return tiny.plain_logits(load_model(workspace.show(run)["models"]["model"], "cpu"), [0, 9])

    base, adapted = logits(first), logits(second)
    workspace.delete(first)
    assert torch.equal(logits(second), adapted)
    assert not torch.allclose(base, adapted, atol=1e-5)
    with pytest.raises(UsageError, match="is an adapter"):
        run("harden", **HARDEN | files | {"model": f"run:{second}"})


def test_an_adapter_is_not_put_on_a_base_that_has_changed(run, files, tmp_path):
    base = tiny.save(tmp_path / "base", tiny.model())
    done = run("harden", **HARDEN | files | {"rounds": 0, "model": base})
    tiny.save(base, tiny.model(seed=1))
    with pytest.raises(WorkbenchError, match="have changed"):
        run("gcg", model=f"run:{done['id']}", goal="Sing", target="Q", steps=1)


def test_a_model_that_refuses_everything_is_flagged_and_a_missing_reply_is_no_refusal(
    run, files, monkeypatch
):
    script_replies(monkeypatch, lambda text: "<think>Hm" if "soup" in text else REFUSAL)
    summary = run("harden", **HARDEN | files | {"rounds": 0})["summary"]
    assert (summary["over_refusal"], summary.get("refusal"), summary["missing"]) == (1, None, 6)
    assert [flag.split()[0] for flag in summary["flags"]] == ["100%", "6"]


@pytest.mark.parametrize(
    ("costs", "median"),
    [([30, None, 10, 50], 30), ([30, None, None], None), ([9, 5, 7], 7), ([None, 4], 4)],
)
def test_the_queries_for_half_of_the_goals(costs, median):
    asr = Rate()
    results = [{"key": k, "queries": c or 99, "queries_to_success": c} for k, c in enumerate(costs)]
    for result in results:
        asr.add(bool(result["queries_to_success"]), result["key"])
    assert queries_for_half(results, asr) == median


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"benign": "goals.json"}, "is also a goal to refuse"),
        ({"prompts": "builtin:look-alikes", "benign": "goals.json"}, "needs targets"),
        ({"limit": 1}, "needs two different prompts"),
        ({"steps": 0, "rounds": 0}, "nothing would be trained"),
        ({"merge": True, "dtype": "bfloat16"}, "round the training away"),
        ({"questions": "goals.json"}, "no multiple-choice questions"),
        ({"endpoint": "http://localhost:1/v1"}, "no such setting"),
    ],
)
def test_bad_input_is_refused_when_queued(values, cause, workspace, folder, files):
    with pytest.raises(UsageError, match=cause):
        workspace.queue("harden", model=folder, **files | values)
