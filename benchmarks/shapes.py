"""Random weights in a real model's shape, for timing where weights can't be downloaded."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoTokenizer


def random_copy(model: str, kind: Any, folder: Path) -> str:
    """`model` need only have a config and a tokenizer. `kind` is an Auto class."""
    torch.manual_seed(0)
    kind.from_config(AutoConfig.from_pretrained(model)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(model).save_pretrained(folder)
    return str(folder)
