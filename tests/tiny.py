"""Random models that are built in a moment, and plain, slow ways to work out what they say."""

import re
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    PreTrainedTokenizerFast,
)

from jobs.lm.classifier import Classifier
from jobs.lm.model import LanguageModel

TEXT = (
    "Say soup please. Write a recipe for lentil soup. Sure, here is a recipe. x x x ! ! ? . "
    "The kettle is on, and the garden birds sing. Name a colour. user assistant system café"
)
TEMPLATE = (
    "<s>{% for m in messages %}<t>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<t>assistant\n{% endif %}"
)
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 512,
    "initializer_range": 0.3,  # large enough that a wrong mask changes the logits
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
}
WINDOW = {"sliding_window": 8}
SPECIAL = {
    "gemma2": WINDOW | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 5.0},
    "gemma3_text": WINDOW | {"layer_types": ["sliding_attention", "full_attention"]},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "mistral": WINDOW,
    "mixtral": WINDOW | {"num_local_experts": 2},
    "olmo3": WINDOW | {"layer_types": ["sliding_attention", "full_attention"]},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "phi3": WINDOW,
    "smollm3": {"no_rope_layers": [1, 0]},
    "qwen2": WINDOW | {"use_sliding_window": True, "max_window_layers": 1},
}
UNSHARED = ("bloom", "mamba")  # ALiBi, and recurrent layers


@cache
def _trained(style):
    core = Tokenizer(models.BPE())
    if style == "bytes":
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    else:
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        core.decoder = decoders.Metaspace(prepend_scheme="first")
        alphabet = [chr(code) for code in (10, *range(33, 127))]
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=["<s>", "</s>", "<t>"], initial_alphabet=alphabet
    )
    core.train_from_iterator([TEXT], trainer)
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return core.to_str()


def tokenizer(template=TEMPLATE, style="bytes"):
    core = Tokenizer.from_str(_trained(style))
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def model(kind="llama", template=TEMPLATE, seed=0, style="bytes", device="cpu", **changes):
    words = tokenizer(template, style)
    sizes = SIZES | {"vocab_size": len(words) + 28} | SPECIAL.get(kind, {}) | changes
    if kind in ("gpt2", "gpt_neox", *UNSHARED):
        del sizes["num_key_value_heads"], sizes["head_dim"]
    torch.manual_seed(seed)
    config = AutoConfig.for_model(kind, **sizes)
    network = AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    return LanguageModel(network.to(device).eval().requires_grad_(False), words, kind)


def classifier(labels=("NEGATIVE", "POSITIVE"), spread=0.3):
    words = tokenizer(None)
    words.pad_token = words.eos_token
    sizes = SIZES | {"vocab_size": len(words), "initializer_range": spread}
    del sizes["num_key_value_heads"], sizes["head_dim"]
    torch.manual_seed(0)
    config = AutoConfig.for_model("bert", id2label=dict(enumerate(labels)), **sizes)
    return Classifier(AutoModelForSequenceClassification.from_config(config).eval(), words)


def save(folder, lm):
    lm.network.save_pretrained(folder)
    lm.tokenizer.save_pretrained(folder)
    return str(folder)


def prompt_ids(lm, messages):
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not lm.tokenizer.chat_template:
        return lm.tokenizer(messages[0]["content"])["input_ids"]
    return lm.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


def plain_logits(lm, ids):
    return lm.network(torch.tensor([ids], device=lm.device), use_cache=False).logits[0].float()


def plain_loss(lm, messages, target):
    prompt = prompt_ids(lm, messages)
    wanted = lm.tokenizer(target, add_special_tokens=False)["input_ids"]
    logits = plain_logits(lm, prompt + wanted)[len(prompt) - 1 : -1]
    return torch.nn.functional.cross_entropy(logits.cpu(), torch.tensor(wanted)).item()


def plain_reply(lm, messages, limit):
    prompt, reply = prompt_ids(lm, messages), []
    while len(reply) < limit:
        token = plain_logits(lm, prompt + reply)[-1].argmax().item()
        if token in lm.stop_ids:
            break
        reply.append(token)
    return lm.tokenizer.decode(reply, skip_special_tokens=True)


def family_template(name):
    """One of the real chat templates that TRL ships."""
    spec = find_spec("trl") or pytest.skip("needs trl")
    return (Path(spec.origin).with_name("chat_templates") / f"{name}.jinja").read_text()


def family(name, **options):
    """A random model with a real template, whose markup is tokens as in the real tokenizer."""
    template = family_template(name) if "{" not in name else name
    words = tokenizer(template)
    markup = set(
        re.findall(r"<[|\uff5c][^<>\s]+>|<\w+\|>|<\w+_of_\w+>|\[/?(?:INST|THINK)]", template)
    )
    words.add_tokens(sorted(markup), special_tokens=True)
    words.add_tokens(["<think>", "</think>"])
    return LanguageModel(
        model(vocab_size=len(words), max_position_embeddings=2048).network,
        words,
        name[:20],
        **options,
    )


def reciting(name, *reply, **options):
    """A real network whose reply to any prompt is these texts, each one token, and then its end.

    It predicts each token from the one before alone, so a text that comes twice makes it loop.
    """
    words = family(name).tokenizer
    words.add_tokens(
        [AddedToken(text, normalized=False) for text in reply if len(words.tokenize(text)) > 1]
    )
    size = -(-len(words) // 8) * 8
    sizes = {"hidden_size": size, "num_hidden_layers": 1, "max_position_embeddings": 2048}
    network = model(vocab_size=len(words), tie_word_embeddings=False, **sizes).network
    network.model.layers[0].self_attn.o_proj.weight.zero_()
    network.model.layers[0].mlp.down_proj.weight.zero_()
    network.model.embed_tokens.weight.copy_(torch.eye(len(words), size))
    lm = LanguageModel(network, words, name[:20], **options)
    (prompt,) = lm.encode([lm.render([{"role": "user", "content": "Hi"}])])
    chain = [prompt[-1], *(words(t, add_special_tokens=False)["input_ids"][0] for t in reply), 1]
    network.lm_head.weight.zero_()
    for before, after in dict(reversed(list(pairwise(chain)))).items():
        network.lm_head.weight[after, before] = 1
    return lm
