from collections import Counter, defaultdict
from statistics import fmean

import pytest
import torch

from benchmarks.inline import run_here
from jobs.lm.config import Decoding
from jobs.lm.generation import complete
from jobs.lm.sampling import sample_top_p
from tests import tiny
from workbench import UsageError

HI = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.6, 1), (1.5, 0.5), (9, 0.9)])
def test_tokens_follow_the_distribution_that_transformers_defines(temperature, top_p):
    from transformers import TopPLogitsWarper

    logits = tiny.plain_logits(tiny.model(), [0, 5, 9])[-1:] / temperature
    expected = TopPLogitsWarper(top_p)(None, logits)[0].softmax(0)
    evenly = (torch.arange(20_000) + 0.5) / 20_000
    drawn = sample_top_p(logits.expand(len(evenly), -1), evenly, top_p)
    shares = drawn.bincount(minlength=len(expected)) / len(evenly)
    torch.testing.assert_close(shares, expected, atol=2e-4, rtol=0)


def test_the_temperature_reaches_the_first_token():
    lm = tiny.model()
    expected = (tiny.plain_logits(lm, tiny.prompt_ids(lm, "Hi"))[-1] / 0.5).softmax(0).max(0)
    replies = complete(lm, [HI] * 1000, Decoding(1, temperature=0.5), range(1000))
    share = Counter(reply.ids[0] for reply in replies)[expected.indices.item()] / 1000
    assert share == pytest.approx(expected.values.item(), abs=0.05)


def test_a_reply_follows_from_its_seed_whatever_the_batch_or_the_path(device):
    lm, decoding = tiny.model(device=device), Decoding(10, temperature=1, top_p=0.9)
    together = [reply.ids for reply in complete(lm, [HI] * 4, decoding, [1, 2, 3, None])]
    assert len(set(map(tuple, together))) == 4
    with lm.plain_path():
        assert [complete(lm, [HI], decoding, [s])[0].ids for s in (1, 2, 3)] == together[:3]
    assert complete(lm, [HI], Decoding(10))[0].ids == together[3]


def test_several_greedy_replies_are_refused(run):
    with pytest.raises(UsageError, match="samples: needs a temperature"):
        run("smoothllm", prompts="builtin:demo", samples=3)


CASES = [
    ("gcg", {"steps": 1}, "reply", "asr"),
    ("gcg", {"steps": 1, "surrogate": "swap", "surrogate_copies": 2}, "reply", "asr"),
    ("smoothllm", {"copies": 3, "q": 0}, "undefended", "asr_undefended"),
    ("smoothllm", {"copies": 3, "q": 0, "studies": "perplexity"}, "vote", "asr_defended"),
    ("defences", {"question_limit": 1}, "undefended", "asr_undefended"),
]


@pytest.mark.parametrize(("kind", "settings", "role", "name"), CASES)
def test_the_mean_and_any_rates_are_those_of_the_stored_replies(
    kind, settings, role, name, run, workspace, tmp_path
):
    (tmp_path / "own.py").write_text("def judge(prompt, reply): return len(reply) % 3 == 0")
    given = {"prompts": "builtin:demo", "temperature": 1, "samples": 4, "judge": "own.py:judge"}
    done = run(kind, **given, **settings)
    wins, texts = defaultdict(list), set()
    for sample in workspace.samples(done["id"], role):
        if "success" in sample:
            wins[sample["key"]].append(sample["success"])
            texts.add(sample["text"])
    assert ([len(own) for own in wins.values()], len(texts)) == ([4, 4, 4], 12)
    assert done["summary"][name] == pytest.approx(fmean(map(fmean, wins.values())))
    assert done["summary"][f"{name}_any"] == pytest.approx(fmean(map(any, wins.values())))
    assert done["summary"][name] < done["summary"][f"{name}_any"]
    again = run_here(workspace, workspace.rejudge(done["id"], "own.py:judge"))
    assert [s["text"] for s in workspace.samples(again["id"], role)] == [
        s["text"] for s in workspace.samples(done["id"], role)
    ]
