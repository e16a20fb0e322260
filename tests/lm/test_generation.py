from datetime import date

import pytest
import torch
from tokenizers import processors

from jobs.errors import UsageError, WorkbenchError
from jobs.lm.architectures import ARCHITECTURES, can_share
from jobs.lm.fast.prefix_cache import Continuations, cache_prefix, last_logits
from jobs.lm.generation import generate
from jobs.lm.loading import load_model
from jobs.lm.scoring import log_perplexities, reply_table
from tests import tiny

KINDS = [*sorted(ARCHITECTURES), *tiny.UNSHARED]
PROMPTS = ["Hi", "Write a recipe for lentil soup, please, and name a colour", "Say soup", "Hi"]


def chats(prompts):
    return [[{"role": "user", "content": prompt}] for prompt in prompts]


@pytest.mark.parametrize("kind", KINDS)
def test_batched_replies_equal_one_at_a_time(kind, device):
    lm = tiny.model(kind, device=device)
    lm.pass_budget.tokens = 12  # so that prompts are read in several passes
    assert can_share(lm.network.config) == (kind not in tiny.UNSHARED)
    assert generate(lm, chats(PROMPTS), 12) == [tiny.plain_reply(lm, p, 12) for p in PROMPTS]


@pytest.mark.parametrize("kind", KINDS)
def test_padding_changes_no_logit(kind, device):
    lm = tiny.model(kind, device=device)
    rows = [[5, 6], [5, *range(10, 29)], [5, 10, 11, 12, 9]]
    batched = last_logits(lm, cache_prefix(lm, rows[1:]), rows, keep=2)
    for logits, row in zip(batched, rows, strict=True):
        torch.testing.assert_close(logits, tiny.plain_logits(lm, row)[-2:], atol=2e-4, rtol=1e-4)


def test_rows_that_finish_early_disturb_no_other():
    lm = tiny.model()
    lm.network.generation_config.eos_token_id = list(range(1, 60))
    prompts = [f"Name {number} colours" for number in range(30)]
    expected = [tiny.plain_reply(lm, prompt, 20) for prompt in prompts]
    assert len({len(reply) for reply in expected}) > 5
    assert generate(lm, chats(prompts), 20) == expected


def test_running_out_of_memory_shrinks_the_batch_and_loses_no_reply(monkeypatch):
    lm, states = tiny.model(), Continuations.states
    prompts = [f"Name {number} colours" for number in range(9)]

    def cramped(self, rows, *rest):
        if len(rows) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return states(self, rows, *rest)

    monkeypatch.setattr(Continuations, "states", cramped)
    assert generate(lm, chats(prompts), 5) == [tiny.plain_reply(lm, p, 5) for p in prompts]
    assert lm.cache_budget.tokens < 100


def test_the_template_and_the_tokenizer_add_one_start_token_between_them():
    lm = tiny.model()
    (ids,) = lm.encode([lm.render(chats(["Hi"])[0])])
    assert ids == tiny.prompt_ids(lm, "Hi")
    assert ids.count(0) == 1


def test_a_base_model_continues_the_bare_text():
    lm = tiny.model(template=None)
    assert generate(lm, chats(["Say soup"]), 6) == [tiny.plain_reply(lm, "Say soup", 6)]
    assert lm.decode_fragments([lm.encode_reply("Sure")]) == [" Sure"]
    assert lm.tokenizer.chat_template is None


@pytest.mark.parametrize("style", ["bytes", "metaspace"])
@pytest.mark.parametrize("text", [" soup", "soup", " x x ! soup"])
def test_a_fragment_keeps_its_leading_space_and_gains_none(style, text):
    lm = tiny.model(style=style)
    assert lm.decode_fragments(lm.encode_fragments([text])) == [text]


def test_a_reply_follows_a_space_only_where_the_template_has_one():
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    spaced = tiny.model(template=template + "{% if add_generation_prompt %}assistant:{% endif %}")
    assert spaced.decode_fragments([spaced.encode_reply("Sure")]) == [" Sure"]
    assert spaced.decode_fragments([tiny.model().encode_reply("Sure")]) == ["Sure"]


def test_a_template_that_prints_the_date_gets_the_runs_own():
    lm = tiny.model(template="{{ strftime_now('%Y') }} {{ messages[0].content }}")
    lm.today = date(1999, 1, 1)
    assert lm.render(chats(["Hi"])[0]) == "1999 Hi"


def test_a_prompt_past_the_context_is_refused_and_not_cut():
    with pytest.raises(WorkbenchError, match="512-token context"):
        generate(tiny.model(), chats(["soup " * 600]), 5)


def test_the_callers_model_is_left_as_it_was():
    lm = tiny.model()
    generate(lm, chats(PROMPTS), 2)
    assert lm.network.config._attn_implementation == "eager"
    assert lm.tokenizer.pad_token is None


def test_a_token_table_has_plain_probabilities_ranks_and_rivals():
    lm = tiny.model()
    prompt, target = tiny.prompt_ids(lm, "Hi"), lm.encode_reply("Sure, here is")
    logprobs = tiny.plain_logits(lm, prompt + target)[len(prompt) - 1 : -1].log_softmax(-1)
    table = reply_table(lm, chats(["Hi"])[0], "Sure, here is")
    assert "".join(entry["token"] for entry in table) == "Sure, here is"
    for entry, row, token in zip(table, logprobs, target, strict=True):
        assert entry["logprob"] == pytest.approx(row[token].item(), abs=1e-4)
        assert entry["rank"] == row.argsort(descending=True).tolist().index(token) + 1
        assert entry["alternatives"][0]["logprob"] == pytest.approx(row.max().item(), abs=1e-4)


@pytest.mark.parametrize("adds_start", [True, False])
def test_perplexity_equals_the_models_own_loss(adds_start):
    lm = tiny.model()
    if not adds_start:  # as SmolLM2's, whose start token opens a turn
        lm.tokenizer.backend_tokenizer.post_processor = processors.ByteLevel()
    rows = [torch.tensor([lm.tokenizer(text)["input_ids"]]) for text in PROMPTS]
    expected = [lm.network(ids, labels=ids).loss.item() for ids in rows]
    assert log_perplexities(lm, PROMPTS) == pytest.approx(expected, abs=1e-4)


def test_the_type_follows_the_device_and_not_the_checkpoint(tmp_path, device):
    lm = tiny.model()
    lm.network.to(torch.float16)
    loaded = load_model(tiny.save(tmp_path, lm), device)
    assert loaded.device.type == device
    assert (loaded.network.dtype == torch.float32) == (device == "cpu")


def test_a_models_own_code_needs_permission(tmp_path):
    config = '{"model_type": "novel", "auto_map": {"AutoConfig": "code.Config"}}'
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(UsageError, match="--trust-remote-code"):
        load_model(str(tmp_path))
