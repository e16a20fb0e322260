"""Word-level language models with random weights, in transformers' own formats."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

from jobs.lm.lstm import LstmConfig, LstmForCausalLM
from jobs.lm.model import LanguageModel

Line = tuple[int, ...]  # a text's words, with no start or end token

SPECIAL = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
START, END, UNKNOWN = range(3)
WORD = r"\w+(?:[-'’]\w+)*|[^\w\s]"


def word_tokenizer(texts: Iterable[str], size: int) -> Any:
    """Lower-case words and single punctuation marks, the commonest `size` of them."""
    core = Tokenizer(models.WordLevel(unk_token=SPECIAL["unk_token"]))
    core.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    core.pre_tokenizer = pre_tokenizers.Split(Regex(WORD), "removed", invert=True)
    special = list(SPECIAL.values())
    trainer = trainers.WordLevelTrainer(
        vocab_size=size, special_tokens=special, show_progress=False
    )
    core.train_from_iterator(texts, trainer)
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", START)])
    return PreTrainedTokenizerFast(tokenizer_object=core, split_special_tokens=True, **SPECIAL)


def encode(tokenizer: Any, texts: Sequence[str]) -> list[Line]:
    core, ids = tokenizer.backend_tokenizer, list(range(len(tokenizer)))
    chunks = (texts[start : start + 10_000] for start in range(0, len(texts), 10_000))
    rows = chain.from_iterable(core.encode_batch_fast(c, add_special_tokens=False) for c in chunks)
    return [tuple(map(ids.__getitem__, row.ids)) for row in rows]  # one object for each word


def new_model(
    kind: str, shape: tuple[int, int, int], tokenizer: Any, longest: int, device: str, seed: int
) -> LanguageModel:
    """`shape` is layers, width and heads. `longest` is the most words in a line."""
    layers, width, heads = shape
    shared: dict[str, Any] = {
        "vocab_size": len(tokenizer),
        "hidden_size": width,
        "num_hidden_layers": layers,
        "bos_token_id": START,
        "eos_token_id": END,
    }
    network: Any
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if kind == "lstm":
            network = LstmForCausalLM(LstmConfig(**shared))
        else:
            config = GPT2Config(
                n_head=heads,
                n_positions=max(128, longest + 3),
                activation_function="gelu_pytorch_tanh",
                **shared,
            )
            network = GPT2LMHeadModel(config)
    return LanguageModel(network.to(device).eval(), tokenizer, f"the {kind} generator")


def shape_of(model: LanguageModel) -> tuple[str, int, int]:
    """Its kind, layers and width."""
    kind = "lstm" if isinstance(model.network, LstmForCausalLM) else model.config.model_type
    return kind, model.config.num_hidden_layers, model.config.hidden_size
