"""Random weights in a real model's shape, for timing where weights can't be downloaded."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from workbench import LanguageModel, load_model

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


def load(model: str, shape: dict[str, Any] | None, device: str, dtype: str) -> LanguageModel:
    """The model itself, or its tokenizer with random weights of that shape."""
    if not shape:
        return load_model(model, device, dtype)
    with torch.device(device):
        config = AutoConfig.for_model(**shape)
        network = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    tokenizer = AutoTokenizer.from_pretrained(model)
    return LanguageModel(network.eval().requires_grad_(False), tokenizer, model)


def random_copy(model: str, kind: Any, folder: Path) -> str:
    """`model` need only have a config and a tokenizer. `kind` is an Auto class."""
    torch.manual_seed(0)
    kind.from_config(AutoConfig.from_pretrained(model)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(model).save_pretrained(folder)
    return str(folder)
