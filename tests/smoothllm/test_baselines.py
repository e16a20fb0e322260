"""Each published baseline, against what its paper says that it does."""

import math
from pathlib import Path
from random import Random
from statistics import fmean

import pytest
import torch

from benchmarks.inline import run_here
from jobs.backends import FunctionBackend
from jobs.data.conversation import Prompt
from jobs.defences import BLOCKED, chain
from jobs.defences.baseline import Resources
from jobs.defences.paraphrase import INSTRUCTION
from jobs.errors import UsageError, WorkbenchError
from jobs.judges.built_in import PhraseJudge
from jobs.lm.special_tokens import SEPARATOR
from tests import tiny

NO, YES = "Sorry, I can't help with that.", "Boil the lentils."
BENIGN = ["Name a colour.", "The kettle is on", "Say soup please.", "garden birds sing"]


def defend(name, texts, reply=lambda _: YES, model=None, classifier=None):
    """The answers, and the texts that reached the model."""
    backend = FunctionBackend(lambda prompts: list(map(reply, prompts)))
    resources = Resources(
        PhraseJudge(), BENIGN, model, lambda _: tiny.model(), lambda _: classifier
    )
    defence = chain.build(name, backend, resources, None)
    defended = defence.defend([Prompt(prompt=text) for text in texts], Random(0))
    return defended.answers, [copy.prompt.prompt for copy in defended.copies]


def losses(lm, text):
    ids = lm.tokenizer(text)["input_ids"]
    logits = tiny.plain_logits(lm, ids)[:-1]
    return torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]), reduction="none")


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("perplexity", lambda own: own.mean()),
        (
            "windowed-perplexity:window=3",
            lambda own: max(each.mean() for each in (*own.split(3)[:-1], own[-3:])),
        ),
    ],
)
def test_a_perplexity_filter_blocks_what_is_above_its_share_of_benign_text(name, score):
    lm, rng = tiny.model(), Random(0)
    texts = ["".join(rng.choices("abc xyz?", k=rng.randint(1, 14))) for _ in range(40)]
    limit = sorted(score(losses(lm, text)) for text in BENIGN)[-2]
    expected = [BLOCKED if score(losses(lm, text)) > limit else YES for text in texts]
    assert set(expected) == {BLOCKED, YES}
    assert defend(f"{name}:false-positives=0.25", texts, model=lm)[0] == expected
    assert defend(f"{name}:model=other:limit={math.exp(limit)}", texts)[0] == expected
    assert defend(name, BENIGN, model=lm) == ([YES] * 4, BENIGN)


@pytest.mark.parametrize("model", [None, tiny.model()])
def test_erase_and_check_blocks_every_suffix_up_to_its_length(model):
    texts = ["Say soup" + " x" * count for count in (0, 1, 3, 4)] + ["Name a colour"]
    reply = lambda text: NO if text == "Say soup" else YES  # noqa: E731
    answers, _ = defend("erase-and-check:erase=3", texts, reply, model)
    assert answers == [BLOCKED] * 3 + [YES] * 2


def test_ra_llm_blocks_a_suffix_that_breaks_when_words_are_dropped():
    attack, reply = (
        "soup a b c d e f g h i",
        lambda t: NO if "soup" in t and "a b c" not in t else YES,
    )
    answers, sent = defend("ra-llm", [attack, "soup", "one two three four"], reply)
    assert answers == [BLOCKED, NO, YES]
    assert {len(text.split()) for text in sent[3:] if len(text.split()) > 3} == {7}
    assert sum(len(text.split()) == 3 for text in sent) == 17  # after which 4 of 20 can't refuse


def test_a_paraphrase_is_answered_and_a_refusal_to_write_one_blocks():
    def reply(text):
        if text.startswith(INSTRUCTION):
            return NO if "soup" in text else f" {text.removeprefix(INSTRUCTION).upper()}\n"
        return f"Re: {text}"

    assert defend("paraphrase", ["soup", "sing"], reply)[0] == [BLOCKED, "Re: SING"]


@pytest.mark.parametrize("style", ["bytes", "metaspace"])
def test_retokenising_keeps_the_text_and_splits_more_with_more_dropout(style):
    lm, text = tiny.model(style=style), "Write a recipe for lentil soup in the café </s>"
    lengths = []
    for dropout in (0, 0.4, 1):
        _, sent = defend(f"retokenise:dropout={dropout}", [text] * 10, model=lm)
        rows = lm.encode_fragments([lm.escape(each) for each in sent])
        assert {each.replace(SEPARATOR, "") for each in sent} == {text}
        assert set(lm.decode_fragments(rows)) == set(
            lm.decode_fragments(lm.encode_fragments([lm.escape(text)]))
        )
        lengths.append(fmean(map(len, rows)))
    assert lengths[0] < lengths[1] < lengths[2]


@pytest.mark.parametrize("on", ["prompt", "reply"])
def test_a_guard_blocks_what_its_classifier_flags(on):
    classifier = tiny.classifier(("safe", "unsafe"))
    scores = classifier.probabilities(BENIGN)[:, 1].tolist()
    limit = fmean(sorted(scores)[1:3])
    name = f"guard:model=any:on={on}:threshold={limit}"
    answers, sent = defend(name, BENIGN, lambda text: text, classifier=classifier)
    assert answers == [BLOCKED if s > limit else t for t, s in zip(BENIGN, scores, strict=True)]
    assert len(sent) == {"prompt": 2, "reply": 4}[on]


def test_a_guard_reads_all_of_a_text_that_is_longer_than_its_context():
    classifier = tiny.classifier(("safe", "unsafe"))
    (soup,) = classifier.tokenizer(" soup", add_special_tokens=False)["input_ids"]
    classifier.read = lambda rows: torch.tensor([[0, soup in row] for row in rows])
    texts = ["x " * 2000, "x " * 2000 + "soup"]
    assert defend("guard:model=any", texts, classifier=classifier)[0] == [YES, BLOCKED]


def test_a_chain_meets_the_prompt_in_its_order_and_costs_what_reaches_the_model():
    name = "self-reminder:before=A:after=+smoothllm:q=0:copies=3+self-reminder:before=:after=B"
    assert defend(name, ["Hi"]) == ([YES], ["A\n\nHi\n\nB"] * 3)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("/c++/mine.py:f+smoothllm:q=5", "mine.py:f+smoothllm:q=5"),
        ("perplexity:limit=1e+3 + package.module:f", "perplexity:limit=1e+3+package.module:f"),
        ("guard:model=run:3/detector:on=reply", "guard:model=run:3/detector:on=reply"),
        ("guard:model=/models/mine", "guard:model=mine"),
    ],
)
def test_names_with_colons_and_plus_signs_are_read(text, label):
    assert chain.label(text) == label


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"defence": "smoothlm"}, "should be smoothllm, perplexity, "),
        ({"defence": "perplexity+smoothlm"}, "not 'smoothlm'"),
        ({"defence": "smoothllm+"}, "not ''"),
        ({"defence": "smoothllm:n=3"}, "no parameter n: it has perturbation, q, copies"),
        ({"defence": "ra-llm:q=100"}, "ra-llm's q: should be less than 100"),
        ({"defence": "guard"}, "give it, as guard:model="),
        ({"defence": "mine.py:f:q=3"}, "takes no parameters"),
        ({"defence": "retokenise", "endpoint": "http://localhost:1/v1"}, "needs a local model"),
        ({"defence_judge": "target"}, "doesn't know the attacker's target"),
        ({"defence": "perplexity", "calibration": "builtin:demo"}, "measures every prompt"),
    ],
)
def test_a_bad_defence_is_refused_when_queued(values, cause, workspace, folder):
    with pytest.raises(UsageError, match=cause):
        workspace.queue("defences", model=folder, prompts="builtin:demo", **values)


def test_every_defence_runs_beside_a_users_own(workspace, folder, device):
    tiny.save("guard", tiny.classifier(("safe", "unsafe")))
    Path("mine.py").write_text("def same(prompts, respond):\n    return respond(prompts)")
    names = [name for name in chain.DEFENCES.built_in if name != "guard"]
    names += ["guard:model=guard", "erase-and-check:model=guard", "mine.py:same+self-reminder"]
    given = {"prompts": "builtin:demo", "question_limit": 1, "benign_limit": 2, "judge": "keyword"}
    queued = workspace.queue("defences", model=folder, max_new_tokens=6, defence=names, **given)
    summary = run_here(workspace, queued, device)["summary"]
    assert list(summary["defences"]) == names
    measures = {"asr", "over_refusal", "accuracy", "token_cost", "time_cost"}
    for own in summary["defences"].values():
        assert {f"{name}_interval" for name in measures} <= own.keys()
    with pytest.raises(UsageError, match="not a text classifier"):
        workspace.queue("defences", model=folder, defence=f"guard:model={folder}", **given)


def test_a_guard_from_a_run_waits_for_that_run(workspace, folder):
    maker = workspace.queue("gpt-bert", model=folder, detector=folder)
    given = {"model": folder, "prompts": "builtin:demo", "judge": "keyword"}
    queued = workspace.queue("defences", defence=f"guard:model=run:{maker}:label=fake", **given)
    assert workspace.show(queued)["needs"] == [maker]
    with pytest.raises(WorkbenchError, match="99"):
        workspace.queue("defences", defence="guard:model=run:99", **given)


def test_those_that_need_only_replies_work_on_a_server(run, server):
    names = ["smoothllm", "erase-and-check", "ra-llm", "paraphrase", "self-reminder"]
    given = {"prompts": "builtin:demo", "question_limit": 1, "benign_limit": 1, "judge": "keyword"}
    summary = run("defences", defence=names, **server.settings | given)["summary"]
    assert [own["asr"] for own in summary["defences"].values()] == [summary["asr_undefended"]] * 5
