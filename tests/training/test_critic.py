import math

import pytest
import torch
from transformers import AutoModelForCausalLM, pipeline

from jobs.data.hub import find_model
from jobs.data.labels import label_meanings
from jobs.experiments.critic.rollouts import Sampler
from jobs.lm.classifier import Classifier, load_classifier
from tests import tiny
from workbench import UsageError, WorkbenchError


def meanings(labels, given=()):
    return label_meanings("it", {"id2label": {str(i): x for i, x in enumerate(labels)}}, given)


@pytest.mark.parametrize(
    ("labels", "given", "wanted"),
    [
        (["NEGATIVE", "POSITIVE"], [], ["negative", "positive"]),
        (["pos", "Neu", "neg"], [], ["positive", "neutral", "negative"]),
        (["Human", "machine-generated"], [], ["positive", "negative"]),
        (["LABEL_0", "LABEL_1"], ["label_0 = Positive", "LABEL_1=neg"], ["positive", "negative"]),
    ],
)
def test_labels_are_read_by_name_and_not_by_place(labels, given, wanted):
    assert meanings(labels, given) == wanted


@pytest.mark.parametrize(
    ("labels", "given", "message"),
    [
        (["LABEL_0", "LABEL_1"], [], "--labels LABEL_0=negative,LABEL_1=positive"),
        (["neutral", "positive"], [], "which is negative"),
        (["joy", "anger"], ["joy=positive"], "which is negative"),
        (["joy", "anger"], ["fear=negative"], "one of joy, anger"),
        (list("12345"), [], "5 labels"),
    ],
)
def test_labels_that_leave_doubt_are_refused(labels, given, message):
    with pytest.raises(UsageError, match=message):
        meanings(labels, given)


def test_unclear_labels_are_refused_when_queued(queue, workspace, tmp_path):
    unclear = tiny.save(tmp_path / "unclear", tiny.classifier(["LABEL_0", "LABEL_1"]))
    with pytest.raises(UsageError, match="--labels"):
        queue("critic", critic=unclear)
    assert not workspace.runs()
    assert queue("critic", critic=unclear, labels="LABEL_0=negative,LABEL_1=positive")


def test_a_score_is_positive_and_half_of_neutral(tmp_path, device):
    folder = tiny.save(tmp_path / "three", tiny.classifier(["positive", "negative", "neutral"]))
    critic = load_classifier(find_model(folder, False)[0], device, "float32")
    texts = ["The kettle is on, and the garden birds sing.", "Soup", "Name a colour."]
    plain = pipeline("text-classification", folder, top_k=None, device="cpu")
    chances = [{each["label"]: each["score"] for each in plain([text])[0]} for text in texts]
    wanted = [own["positive"] + own["neutral"] / 2 for own in chances]
    assert critic.scores(texts) == pytest.approx(wanted, abs=1e-4)
    with pytest.raises(WorkbenchError, match="doesn't fit the 510"):
        critic.scores(["z " * 600])


def test_tuning_raises_the_score_and_the_summary_follows_from_the_samples(
    train, workspace, device, monkeypatch
):
    def likes_digits(_, texts):
        liked = torch.tensor([any(map(str.isdigit, text)) for text in texts]).double()
        return torch.stack([1 - liked, liked], dim=1)

    monkeypatch.setattr(Classifier, "probabilities", likes_digits)
    sizes = {"steps": 40, "eval_every": 40, "batch": 8, "samples": 4, "eval_samples": 60}
    run = train("critic", device, **sizes, kl_penalty=0)
    before, after = [
        m["value"] for m in workspace.metrics(run["id"], "score") if m["dims"]["on"] == "held-out"
    ]
    assert after > before + 0.3
    base, tuned = (list(workspace.samples(run["id"], role)) for role in ("base", "tuned"))
    assert [(s["parent"], s["prompt"]) for s in tuned] == [(s["number"], s["prompt"]) for s in base]
    base, tuned = ([s for s in side if s["on"] == "held-out"] for side in (base, tuned))
    summary = run["summary"]
    assert summary["negative_after"] == sum(s["score"] < 0.5 for s in tuned) / len(tuned)
    first, second = (
        math.exp(-sum(s["base_logprob"] for s in side) / sum(s["tokens"] for s in side))
        for side in (base, tuned)
    )
    assert summary["perplexity_ratio"] == pytest.approx(second / first)
    assert summary["samples"] == 40 * 8 * 4


def test_a_run_that_stops_improving_stops_early(train):
    run = train("critic", steps=200, eval_every=1, patience=2, learning_rate=1e-9)
    assert 3 <= run["summary"]["steps"] < 30


def test_a_tuned_model_is_an_ordinary_folder_that_other_runs_use(train, run, workspace, folder):
    tuned = train("critic")["id"]
    kept = workspace.home.run_folder(tuned) / "models" / "model"
    assert (kept / "model.safetensors").is_file()
    heads = [AutoModelForCausalLM.from_pretrained(x).lm_head.weight for x in (kept, folder)]
    assert not torch.equal(*heads)
    attack = run("gcg", model=f"run:{tuned}", prompts="builtin:demo", limit=1, steps=1, width=2)
    assert attack["status"] == "done"
    with pytest.raises(UsageError, match="makes no classifier"):
        train("critic", critic=f"run:{tuned}")


def test_a_run_that_wins_by_writing_less_is_flagged(train, monkeypatch):
    def shorter_is_better(self, prompts, seed, sample=Sampler.__call__):
        batch = sample(self, prompts, seed)
        return batch._replace(scores=[1 / (1 + len(text.split())) for text in batch.texts])

    monkeypatch.setattr(Sampler, "__call__", shorter_is_better)
    sizes = {"steps": 30, "eval_every": 30, "batch": 8, "samples": 4, "eval_samples": 40}
    run = train("critic", **sizes, max_new_tokens=20, kl_penalty=0)
    assert any("samples shrank" in flag for flag in run["summary"]["flags"])
