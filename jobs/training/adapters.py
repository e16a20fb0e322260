"""LoRA: training a small change to a model, whose own weights stay as they are."""

import copy
from dataclasses import replace
from pathlib import Path

import peft
import torch

from jobs.data.hub import ModelSource
from jobs.lm.model import LanguageModel


class Lora:
    """Puts an adapter, in float32, on each linear layer of `model`. At first it changes nothing."""

    def __init__(self, model: LanguageModel, base: ModelSource, rank: int, seed: int) -> None:
        config = peft.LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.wrapper = peft.get_peft_model(model.network, config, revision=base.revision)
        self.wrapper.eval()
        config.base_model_name_or_path = base.name
        self.model = replace(model)  # with no cached list of layers

    def merged(self) -> LanguageModel:
        """A copy with the adapter added into its weights."""
        return replace(self.model, network=copy.deepcopy(self.wrapper).merge_and_unload())

    def save(self, folder: Path, merge: bool) -> None:
        """The adapter or the whole model, with the chat template that it was trained under."""
        if merge:
            self.merged().network.save_pretrained(folder)
        else:
            self.wrapper.save_pretrained(str(folder), save_embedding_layers=False)
        tokenizer = copy.copy(self.model.tokenizer)
        tokenizer.chat_template = self.model.chat_template or tokenizer.chat_template
        tokenizer.save_pretrained(folder)
