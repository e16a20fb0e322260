"""Random weights in real models' shapes, for timing where nothing can be downloaded."""

from pathlib import Path
from random import Random
from string import ascii_lowercase
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from jobs.data.corpora import read_corpus
from jobs.lm.cpu_linear import speed_up_linear_layers
from workbench import LanguageModel, load_model

VOCABULARY = 32_000
SHAPES = {
    "7b": {
        "model_type": "llama",
        "hidden_size": 4096,
        "intermediate_size": 11008,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "vocab_size": 49152,
    },
    "tiny": {
        "model_type": "llama",
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "vocab_size": 49152,
    },
}
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def load(model: str, shape: dict[str, Any] | None, device: str, dtype: str) -> LanguageModel:
    """The model itself, or its tokenizer with random weights of that shape."""
    if not shape:
        return load_model(model, device, dtype)
    network = plain_network(model, shape, device, dtype)
    speed_up_linear_layers(network)
    return LanguageModel(network, AutoTokenizer.from_pretrained(model), model)


def plain_network(model: str, shape: dict[str, Any] | None, device: str, dtype: str) -> Any:
    """As transformers makes it, with nothing of ours."""
    with torch.device(device):
        if shape:
            config = AutoConfig.for_model(**shape)
            network = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
        else:
            network = AutoModelForCausalLM.from_pretrained(model, dtype=getattr(torch, dtype))
    return network.eval().requires_grad_(False)


def random_copy(model: str, kind: Any, folder: Path) -> str:
    """`model` need only have a config and a tokenizer. `kind` is an Auto class."""
    torch.manual_seed(0)
    kind.from_config(AutoConfig.from_pretrained(model)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(model).save_pretrained(folder)
    return str(folder)


def random_lines(count: int, words: int, seed: int) -> list[str]:
    """Lines of 8 to 14 made-up words, as long as COCO's captions."""
    spelling, rng = Random(0), Random(seed)
    known = ["".join(spelling.choices(ascii_lowercase, k=6)) for _ in range(words)]
    return [" ".join(rng.choices(known, k=rng.randint(8, 14))) for _ in range(count)]


def new_tokenizer() -> PreTrainedTokenizerFast:
    """Byte-level BPE of a real model's size, trained on the built-in corpora and random words."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    english = [
        line for name in ("captions", "news") for line in read_corpus(f"builtin:{name}").lines
    ]
    core.train_from_iterator(english * 20 + random_lines(10_000, 20_000, 0), trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=CHATML,
    )
