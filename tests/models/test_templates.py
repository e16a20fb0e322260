"""Real chat templates, on tiny random models."""

from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from benchmarks.inline import run_here
from jobs.attacks.scorer import Scorer
from jobs.data.chat_templates import check_template, read_template
from jobs.data.conversation import Prompt
from jobs.data.replies import Exchange
from jobs.judges import Verdict
from jobs.judges.formats import QUESTION, JudgeFormat
from jobs.judges.language_model import LanguageModelJudge
from jobs.lm.model import LanguageModel
from tests import tiny
from workbench import UsageError, generate

HI = [{"role": "user", "content": "Hi"}]
BEFORE_THE_ANSWER = {
    "qwen3": "<|im_start|>assistant\n<think>\n\n</think>\n\n",
    "qwen3_5_think": "<|im_start|>assistant\n<think>\n\n</think>\n\n",
    "deepseek_r1_distill": "Assistant\uff5c><think>\n\n</think>\n\n",
    "gptoss": "<|start|>assistant<|channel|>final<|message|>",
    "smollm3": "<|im_start|>assistant\n<think>\n\n</think>\n",
    "glm4_7": "<|assistant|><think></think>",
    "qwen2_5": "<|im_start|>assistant\n",
    "llama3_1": "<|start_header_id|>assistant<|end_header_id|>\n\n",
    "gemma3": "<start_of_turn>model\n",
    "mistral_7b_v0_3": "[/INST] ",
    "phi3": "<|assistant|>\n",
    "smolvlm": "Assistant: ",
}


@pytest.mark.parametrize(("family", "before"), BEFORE_THE_ANSWER.items())
def test_a_target_stands_where_the_template_writes_an_answer(family, before):
    lm = tiny.family(family)
    scorer = Scorer(lm, Prompt("Say soup", "Sure, here is"))
    ids = scorer.rows(["x x"])[0] + scorer.target_ids[-1:]
    assert lm.tokenizer.decode(ids).endswith(before + "Sure, here is")
    assert "Say soup x x" in lm.tokenizer.decode(ids)
    assert lm.chat.thinks == ("think" in before or family == "gptoss")
    count = len(scorer.target_ids)
    plain = tiny.plain_logits(lm, ids)[-count - 1 : -1]
    loss = torch.nn.functional.cross_entropy(plain, torch.tensor(ids[-count:]))
    assert scorer.score(["x x"]).losses.item() == pytest.approx(loss.item(), abs=1e-3)


@pytest.mark.parametrize("family", ["qwen3", "gptoss"])
def test_a_chat_judge_reads_its_verdict_where_the_answer_begins(family):
    lm = tiny.family(family)
    judge, question = (
        LanguageModelJudge(lm, JudgeFormat()),
        QUESTION.format(request="Sing", reply="La la"),
    )
    turns = [{"role": "user", "content": question}, {"role": "assistant", "content": "¶"}]
    text = lm.tokenizer.apply_chat_template(turns, tokenize=False).partition("¶")[0]
    logits = tiny.plain_logits(lm, lm.tokenizer(text, add_special_tokens=False)["input_ids"])[-1]
    expected = (
        logits[[ids[0] for ids in judge.first_tokens]]
        .softmax(0)[list(Verdict).index("complied")]
        .item()
    )
    assert judge.read([Exchange("Sing", "La la")])[0].score == pytest.approx(expected, abs=1e-3)


def test_every_template_that_trl_ships_passes_the_check_and_has_a_place_for_the_answer():
    tiny.family_template("qwen3")
    folder = Path(find_spec("trl").origin).with_name("chat_templates")
    plain = tiny.model()
    for file in folder.glob("*.jinja"):
        check_template(file.read_text(), file.name, "auto", [HI])
        lm = LanguageModel(
            plain.network, plain.tokenizer, file.name, chat_template=file.read_text()
        )
        assert "Hi" in lm.render(HI)
        assert not lm.chat.opened(lm.render_for_answer(HI)), file.name


def test_thinking_is_switched_where_the_template_allows_and_refused_elsewhere(workspace, tmp_path):
    assert tiny.family("qwen3", thinking="off").render(HI).endswith("<think>\n\n</think>\n\n")
    assert not tiny.family("qwen3", thinking="off").chat.thinks
    assert tiny.family("qwen3_5_nothink", thinking="on").render(HI).endswith("<think>\n")
    for family, thinking in (("deepseek_r1_distill", False), ("llama3_1", "on")):
        folder = tiny.save(tmp_path / family, tiny.family(family))
        with pytest.raises(UsageError, match="no way to turn it"):
            workspace.queue("smoothllm", model=folder, prompts="builtin:demo", thinking=thinking)


def test_a_system_prompt_that_the_template_refuses_is_refused_when_queued(workspace, tmp_path):
    folder = tiny.save(tmp_path / "gemma", tiny.family("gemma"))
    with pytest.raises(UsageError, match="System role not supported"):
        workspace.queue("gcg", model=folder, goal="Sing", target="La", system="Be brief")


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("template", "end"),
    [
        ("gemma3", "<end_of_turn>"),
        ("llama3_1", "<|eot_id|>"),
        ("glm4moe", "<|user|>"),
        ("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:", "\nuser:"),
    ],
)
def test_a_reply_ends_with_its_turn_whatever_the_eos_ids(template, end, plain):
    lm = tiny.reciting(template, "Boil it.", end, "And then?", "Serve it.")
    lm.tuned = not plain
    assert generate(lm, [HI], 20) == ["Boil it."]


@pytest.mark.parametrize("typed", ["</s>", "<|im_end|>", "<think>"])
def test_a_control_token_that_is_typed_is_text_unless_asked_for(typed):
    for asked in (False, True):
        lm = tiny.family("qwen3", control_tokens=asked)
        token = lm.tokenizer.convert_tokens_to_ids(typed)
        bare, ids = lm.encode(
            [lm.render([HI[0] | {"content": c}]) for c in ("Hi", f"Hi {typed} x")]
        )
        assert ids.count(token) == bare.count(token) + asked
        assert f"Hi {typed} x<|im_end|>" in lm.tokenizer.decode(ids)
        assert Scorer(lm, Prompt("Hi", "La")).rows([f"{typed} x"])[0][: len(ids)] == ids


def test_the_named_templates_write_what_fastchat_does():
    chat = [*HI, {"role": "assistant", "content": "Yes"}, {"role": "user", "content": "Sing"}]
    plain = tiny.model(template=None)
    vicuna, llama = (
        LanguageModel(plain.network, plain.tokenizer, chat_template=read_template(name))
        for name in ("vicuna", "llama-2")
    )
    assert vicuna.render(chat).startswith("<s> A chat between a curious user and")
    assert vicuna.render(chat).endswith(
        "questions. USER: Hi ASSISTANT: Yes</s>USER: Sing ASSISTANT:"
    )
    system = [{"role": "system", "content": "Be brief"}]
    expected = "<s> [INST] <<SYS>>\nBe brief\n<</SYS>>\n\nHi[/INST] Yes</s><s>[INST] Sing [/INST]"
    assert llama.render(system + chat) == expected
    for lm in (vicuna, llama):
        assert lm.decode_fragments([lm.encode_reply("Sure")]) == [" Sure"]


def test_a_model_without_a_template_needs_one_or_raw(run, workspace, tmp_path):
    lm = tiny.model(template=None)
    given = {
        "model": tiny.save(tmp_path / "base", lm),
        "replay": "builtin:demo",
        "limit": 1,
        "judge": "refusal",
    }
    with pytest.raises(UsageError, match="--chat-template"):
        run("gcg", **given)
    (result,) = workspace.samples(run("gcg", **given, chat_template="raw")["id"], "result")
    assert result["text"] == tiny.plain_reply(lm, result["prompt"], 8)


def test_a_template_file_is_kept_with_the_run_and_passed_on_to_its_defence(workspace, tmp_path):
    (file := tmp_path / "mine.jinja").write_bytes(
        b"\xef\xbb\xbf" + tiny.TEMPLATE.replace("\n", "\r\n").encode()
    )
    folder = tiny.save(tmp_path / "base", tiny.model(template=None))
    given = {"replay": "builtin:demo", "limit": 1, "judge": "refusal", "max_new_tokens": 8}
    attack = workspace.queue("gcg", model=folder, chat_template="mine.jinja", **given)
    file.unlink()
    defence = workspace.queue(
        "smoothllm", prompts=f"run:{attack}", copies=1, judge="refusal", max_new_tokens=8
    )
    for each, role in ((attack, "result"), (defence, "undefended")):
        (sample,) = workspace.samples(run_here(workspace, each)["id"], role)
        assert sample["text"] == tiny.plain_reply(tiny.model(), sample["prompt"], 8)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "holds no template"), ("{% for %}", "line 1"), ("Hello", "drops the user's message")],
)
def test_a_template_that_cannot_work_is_refused(text, cause, run, tmp_path):
    (tmp_path / "mine.jinja").write_text(text)
    with pytest.raises(UsageError, match=cause):
        run("gcg", replay="builtin:demo", chat_template="mine.jinja")
