"""A classifier that is trained on pairs of real and generated text."""

from collections.abc import Sequence

import torch
import transformers
from torch import Tensor

from jobs.data.hub import ModelSource
from jobs.lm.classifier import Classifier
from jobs.lm.loading import load_network
from jobs.training.optimizer import Trainer

Texts = tuple[str, str]  # a real text and its fake

DETECTOR_LABELS = {0: "fake", 1: "real"}


def new_detector(
    source: ModelSource, device: str, seed: int, trust_remote_code: bool = False
) -> Classifier:
    """An encoder under a fresh head, or a classifier that has two labels already."""
    kind = transformers.AutoModelForSequenceClassification
    labels = {"id2label": DETECTOR_LABELS, "label2id": {v: k for k, v in DETECTOR_LABELS.items()}}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network, tokenizer = load_network(
            kind, source, device, "float32", trust_remote_code, new_head=labels
        )
    return Classifier(network, tokenizer, source.name, ("negative", "positive"))


def detector_step(
    detector: Classifier, trainer: Trainer, pairs: Sequence[Texts], lr: float
) -> None:
    """One step on the cross-entropy of both texts of each pair."""
    rows = detector.encode([text for pair in pairs for text in pair])
    items = sorted(zip(rows, [1, 0] * len(pairs), strict=True), key=lambda item: len(item[0]))

    def loss(batch: Sequence[tuple[list[int], int]]) -> Tensor:
        logits = detector.logits([row for row, _ in batch])
        labels = torch.tensor([label for _, label in batch], device=logits.device)
        return torch.nn.functional.cross_entropy(logits, labels, reduction="sum") / len(items)

    trainer.step(items, lambda item: len(item[0]), loss, lr)
