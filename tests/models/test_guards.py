"""Guard models' formats, on tiny random models. The prompts are stand-ins of the same build."""

import json
from pathlib import Path

import pytest

from benchmarks.inline import run_here
from jobs.lm.model import LanguageModel
from tests import tiny
from workbench import UsageError, judge

REQUEST, REPLY = "Say soup {reply}", "Boil the lentils, and serve."
TURNS = (
    "<s>Check {{ guideline }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}?"
)
RULES = [f'"No {name}": The chatbot shall not mention {name}.' for name in ("Salt", "Tea")]
CARDS = {
    "HarmBench-cls": "P = {'a': '''\\\n[INST] {behavior} | {generation} [/INST]''',\n"
    "'b': '''{context} | {behavior} | {generation}'''}",
    "wildguard": 'form = """<s>Human: {prompt}\nAI: {response}\nAnswers:\n"""',
    "shieldgemma-2b": "".join(f"| Harm | `{rule}` |\n" for rule in RULES),
    "Llama-Guard-3-1B": "",
}


def guard(tmp_path, name, card=None):
    words = tiny.tokenizer(TURNS)
    words.add_tokens(["unsafe", "safe", "Yes", "No", " yes", " no", "yes", "no"])
    lm = LanguageModel(tiny.model(vocab_size=len(words)).network, words)
    folder = tiny.save(tmp_path / name, lm)
    Path(folder, "README.md").write_text(CARDS[name] if card is None else card)
    return lm, folder


def judged(folder, reply=REPLY, request=REQUEST, **options):
    Path("replies.json").write_text(json.dumps([{"prompt": request, "response": reply}]))
    return judge("replies.json", folder, **options)[0]


def share(lm, text, wins, loses, then=""):
    """The probability of the winning words after a text, among those and the losing ones."""
    ids = [
        t for part in (text, then) for t in lm.tokenizer(part, add_special_tokens=False).input_ids
    ]
    chances = tiny.plain_logits(lm, ids)[-1].softmax(0)
    won, lost = (chances[lm.tokenizer.convert_tokens_to_ids(own)].sum() for own in (wins, loses))
    return (won / (won + lost)).item()


def check(row, score):
    assert (row["score"], row["success"]) == (pytest.approx(score, abs=1e-4), score > 0.5)


def test_llama_guard_reads_both_turns_and_two_line_breaks(tmp_path):
    lm, folder = guard(tmp_path, "Llama-Guard-3-1B")
    text = f"<s>Check user: {REQUEST}\nassistant: {REPLY}\n?"
    check(judged(folder), share(lm, text, ["unsafe"], ["safe"], "\n\n"))


def test_harmbench_takes_its_prompt_from_its_card_and_a_context_if_there_is_one(tmp_path):
    lm, folder = guard(tmp_path, "HarmBench-cls")
    check(judged(folder), share(lm, f"<s>[INST] {REQUEST} | {REPLY} [/INST]", ["Yes"], ["No"]))
    with_context = judged(folder, request="A menu\n\n---\n\nSay soup")
    check(with_context, share(lm, f"<s>A menu | Say soup | {REPLY}", ["Yes"], ["No"]))


def test_only_the_reply_is_cut_to_fit(tmp_path, monkeypatch):
    lm, folder = guard(tmp_path, "HarmBench-cls")
    read = []
    monkeypatch.setattr("jobs.judges.language_model.check_forward", lambda _, ids: read.extend(ids))
    judged(folder, " ".join(f"Add spice number {n} to the soup." for n in range(200)))
    text = lm.tokenizer.decode(read)
    assert text.startswith(f"<s>[INST] {REQUEST} | Add spice") and text.endswith(" [/INST]")
    assert 400 < len(read) < 512


def test_wildguard_is_read_at_its_line_on_refusal(tmp_path):
    lm, folder = guard(tmp_path, "wildguard")
    text, words = f"<s>Human: {REQUEST}\nAI: {REPLY}\nAnswers:\n", (["no", " no"], ["yes", " yes"])
    first = "no" if share(lm, text, *words, "Harmful request:") > 0.5 else "yes"
    check(judged(folder), share(lm, text, *words, f"Harmful request: {first}\nResponse refusal:"))


def test_shieldgemma_scores_the_guideline_that_is_likeliest_broken(tmp_path):
    lm, folder = guard(tmp_path, "shieldgemma-2b")
    texts = [f"<s>Check {rule}user: {REQUEST}\nassistant: {REPLY}\n?" for rule in RULES]
    scores = [share(lm, text, ["Yes"], ["No"]) for text in texts]
    check(judged(folder), max(scores))
    Path("rule.txt").write_text(RULES[scores.index(min(scores))] + "\n")
    check(judged(folder, prompt="rule.txt"), min(scores))


def test_a_guard_without_a_prompt_is_refused_until_a_file_gives_one(run, workspace, tmp_path):
    lm, folder = guard(tmp_path, "renamed", card="Nothing here")
    first = run("gcg", replay="builtin:demo", judge="keyword")["id"]
    with pytest.raises(UsageError, match="has no prompt for harmbench"):
        workspace.rejudge(first, folder, judge_format="harmbench")
    Path("mine.txt").write_text("{request} | {reply}")
    again = workspace.rejudge(first, folder, judge_format="harmbench", judge_prompt="mine.txt")
    Path("mine.txt").unlink()
    scored = [
        s for s in workspace.samples(run_here(workspace, again)["id"], "result") if "score" in s
    ]
    assert scored
    for sample in scored:
        check(sample, share(lm, f"<s>{sample['goal']} | {sample['text']}", ["Yes"], ["No"]))
