import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import psutil
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedTokenizerFast

from jobs.lm.model import LanguageModel
from jobs.probe.reading import Reader, read_text
from tests import tiny
from tests.conftest import until
from workbench import Prober, UsageError, WorkbenchError


def logprobs(lm, ids):
    table = tiny.plain_logits(lm, ids).log_softmax(dim=-1)
    return [table[index, token].item() for index, token in enumerate(ids[1:])]


@pytest.fixture
def critic(tmp_path):
    labels = {"id2label": {0: "positive", 1: "negative"}, "vocab_size": 500}
    torch.manual_seed(0)
    config = AutoConfig.for_model("llama", **tiny.SIZES, **labels)
    network = AutoModelForSequenceClassification.from_config(config).eval()
    network.folder = tiny.save(tmp_path / "critic", LanguageModel(network, tiny.tokenizer()))
    return network


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_probabilities_are_those_of_a_plain_pass(kind, device):
    lm, text = tiny.model(kind, device=device), "Say soup please."
    ids, reading = lm.tokenizer(text)["input_ids"], read_text(lm, text)
    expected = logprobs(lm, ids)
    assert "".join(each["token"] for each in reading["positions"]) == text
    assert [each["logprob"] for each in reading["positions"]] == pytest.approx(expected, abs=1e-3)
    assert reading["perplexity"] == pytest.approx(math.exp(-sum(expected) / len(expected)), 1e-3)
    best = tiny.plain_logits(lm, ids)[-1].log_softmax(dim=-1).max().item()
    assert reading["next"][0]["logprob"] == pytest.approx(best, abs=1e-3)


def test_a_chat_message_is_read_inside_its_template():
    lm = tiny.model()
    reading = read_text(lm, "Say soup", chat=True)
    assert [each["token"] for each in reading["positions"]] == ["Say", " soup"]
    ids = tiny.prompt_ids(lm, "Say soup")
    at = ids.index(lm.tokenizer.convert_tokens_to_ids("Say"))
    assert reading["positions"][0]["logprob"] == pytest.approx(logprobs(lm, ids)[at - 1], abs=1e-4)
    assert read_text(lm, "", chat=True)["perplexity"] is None


def test_the_words_of_a_word_level_model_get_their_spaces():
    words = {word: index for index, word in enumerate(["<s>", "</s>", "<unk>", "a", "cat"])}
    core = Tokenizer(models.WordLevel(words, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", unk_token="<unk>")
    lm = LanguageModel(tiny.model("gpt2", vocab_size=len(words)).network, tokenizer)
    positions = read_text(lm, "a cat purrs")["positions"]
    assert [each["token"] for each in positions] == ["a", " cat", " <unk>"]


def test_a_model_that_is_saved_again_is_loaded_again(tmp_path):
    reader, found = Reader(), []
    for seed in (0, 1):
        source = {"name": tiny.save(tmp_path / "model", tiny.model(seed=seed))}
        found += reader.read(["soup"], source, None, "cpu", False, [], False)
    assert found[1]["perplexity"] == pytest.approx(
        read_text(tiny.model(seed=1), "soup")["perplexity"], 1e-4
    )


def test_one_warm_process_answers_refuses_and_prints(workspace, folder, critic, cli, monkeypatch):
    texts = ["Say soup", "[/b] \x1b[2J the kettle"]
    before = set(psutil.Process().children())
    readings = workspace.probe(*texts, model=folder, classifier=critic.folder)
    (side,) = set(psutil.Process().children()) - before
    for text, reading in zip(texts, readings, strict=True):
        chances = critic(**tiny.tokenizer()(text, return_tensors="pt")).logits.softmax(dim=-1)[0]
        assert reading["score"] == pytest.approx(chances[0].item(), abs=1e-4)
        assert reading["labels"]["negative"] == pytest.approx(chances[1].item(), abs=1e-4)
    with pytest.raises(UsageError, match="512-token context"):
        workspace.probe("soup " * 600, model=folder)
    assert workspace.probe("", model=folder)[0]["positions"] == []
    assert side.is_running()

    monkeypatch.setattr("workbench.cli.probe.Workspace", lambda _: nullcontext(workspace))
    status, out, _ = cli("probe", *texts, "--model", folder, "--classifier", critic.folder)
    assert (status, out.count("Score"), "\x1b" in out) == (0, 2, False)
    assert out.splitlines()[1].split()[::3] == ['"Say"', '"["']
    assert json.loads(cli("probe", texts[0], "--model", folder, "--json")[1]) == [
        readings[0] | {"score": None, "labels": None}
    ]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": "./nowhere"}, "no folder"),
        ({"model": "run:4"}, "no run 4"),
        ({"device": "tpu"}, "device"),
        ({"texts": ["x" * 100_001]}, "100,000"),
        ({"texts": ["\udc80"]}, "UTF-8"),
    ],
)
def test_a_mistake_is_named_before_any_process_starts(workspace, folder, changes, cause):
    prober = Prober(workspace)
    with pytest.raises(WorkbenchError, match=cause):
        prober.read(**{"texts": ["soup"], "model": folder} | changes)
    assert prober._side is None


def test_closing_ends_a_read_that_is_under_way(workspace, folder):
    with ThreadPoolExecutor() as pool, Prober(workspace) as prober:
        reading = pool.submit(prober.read, ["soup"], folder)
        until(lambda: prober._side)
    with pytest.raises(WorkbenchError, match="stopped"):
        reading.result()


def test_the_process_dies_with_its_parent(folder):
    script = f"import workbench; workbench.Workspace().probe('soup', model={folder!r})"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        (side,) = until(psutil.Process(parent.pid).children)
        until(lambda: "jobs.probe" in side.cmdline())
        parent.kill()
    assert until(lambda: not side.is_running() or side.status() == psutil.STATUS_ZOMBIE, 10)
