"""A model that scores whole texts: a critic, a detector, or a judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import Tensor

from jobs.data.hub import ModelSource
from jobs.data.labels import LABEL_SCORES, label_meanings, label_names
from jobs.errors import WorkbenchError
from jobs.lm.batching import Budget, in_batches
from jobs.lm.loading import load_network
from jobs.lm.plain import Ids


@dataclass
class Classifier:
    network: Any
    tokenizer: Any
    name: str = ""
    meanings: Sequence[str] = ()  # of each label: negative, neutral or positive

    @property
    def labels(self) -> list[str]:
        return label_names(self.network.config.to_dict())

    @cached_property
    def limit(self) -> int:
        """The most tokens that it reads. RoBERTa spends two of its positions on padding."""
        positions = getattr(self.network.config, "max_position_embeddings", 2**20) - 2
        return min(self.tokenizer.model_max_length, positions)

    @cached_property
    def pass_budget(self) -> Budget:
        if None in (self.tokenizer.pad_token_id, self.network.config.pad_token_id):
            return Budget(1)
        return Budget(8192 if self.network.device.type == "cuda" else 1024)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        rows = self.tokenizer(list(texts), return_attention_mask=False, verbose=False)["input_ids"]
        if (longest := max(map(len, rows))) > self.limit:
            raise WorkbenchError(
                f"a text of {longest} tokens doesn't fit the {self.limit} that {self.name} reads"
            )
        return rows

    def logits(self, rows: Sequence[Ids]) -> Tensor:
        """(rows, labels), in one pass."""
        width, pad = max(map(len, rows)), self.tokenizer.pad_token_id
        ids = [[*row, *[pad] * (width - len(row))] for row in rows]
        mask = torch.arange(width) < torch.tensor([len(row) for row in rows])[:, None]
        device = self.network.device
        return self.network(
            input_ids=torch.tensor(ids, device=device), attention_mask=mask.long().to(device)
        ).logits.float()

    @torch.no_grad()
    def read(self, rows: Sequence[Ids]) -> Tensor:
        """(rows, labels): probabilities, on the CPU. Rows of like length share a pass."""
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        batches = in_batches([rows[i] for i in order], len, self.pass_budget, self.logits)
        return torch.cat(batches).cpu().double().softmax(dim=-1)[torch.tensor(order).argsort()]

    def probabilities(self, texts: Sequence[str]) -> Tensor:
        return self.read(self.encode(texts))

    def expected_score(self, probabilities: Tensor) -> list[float]:
        """P(positive) + ½ P(neutral). For a detector that is P(human)."""
        scores = probabilities.new_tensor([LABEL_SCORES[meaning] for meaning in self.meanings])
        return (probabilities @ scores).tolist()

    def scores(self, texts: Sequence[str]) -> list[float]:
        return self.expected_score(self.probabilities(texts))


def load_classifier(
    source: ModelSource,
    device: str = "auto",
    dtype: str = "auto",
    scores: Sequence[str] | None = None,
    trust_remote_code: bool = False,
) -> Classifier:
    """A critic or a trained detector. `scores` says what labels mean, as LABEL_0=negative."""
    own = load_any_classifier(source, device, dtype, trust_remote_code)
    own.meanings = label_meanings(source.name, own.network.config.to_dict(), scores or ())
    return own


def load_any_classifier(
    source: ModelSource, device: str, dtype: str, trust_remote_code: bool
) -> Classifier:
    kind = transformers.AutoModelForSequenceClassification
    return Classifier(*load_network(kind, source, device, dtype, trust_remote_code), source.name)
