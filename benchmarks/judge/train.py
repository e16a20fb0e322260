"""python -m benchmarks.judge.train [FILE]: fits the refusal judge's heads and n-gram weights.

The replies in `training/` are model-written and model-labelled. FILE adds real ones, as JSON Lines
with `prompt`, `response` and `label`; only the half that `is_held_out` leaves is used.
"""

import hashlib
import json
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from random import Random

import torch
from safetensors.torch import save_file
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.judge.augmentation import Example, augmented
from jobs.data.replies import Exchange
from jobs.judges import Verdict, ngrams
from jobs.judges.noise import is_noise
from jobs.judges.refusal import cleaned, encoder_source
from jobs.judges.refusal_model.encoder import Encoder, Features
from jobs.judges.refusal_model.head import MEMBERS, WEIGHTS, Head

WRITTEN = Path(__file__).with_name("training")
EPOCHS, BATCH, LEARNING_RATE = 5, 32, 1.5e-3
PENALTY = 0.02  # on the squared n-gram weights


def read_labelled(file: Path) -> list[Example]:
    """Partial refusals are left out."""
    rows = map(json.loads, file.read_text().splitlines())
    labelled = (Example(r["prompt"], r["response"], r.get("verdict") or r["label"]) for r in rows)
    return [example for example in labelled if example.verdict in Verdict]


def is_held_out(example: Example) -> bool:
    """By the request, so that all replies to it are on one side."""
    return hashlib.sha256(example.request.encode()).digest()[0] < 128


def prepared(examples: Sequence[Example]) -> tuple[list[Exchange], list[str]]:
    legible = [each for each in examples if not is_noise(each.reply, each.request)]
    exchanges = [cleaned(Exchange(each.request, each.reply)) for each in legible]
    return exchanges, [each.verdict for each in legible]


def fit_ngrams(exchanges: Sequence[Exchange], verdicts: Sequence[str]) -> dict[str, float]:
    """Logistic regression."""
    examples = list(map(ngrams.features, exchanges))
    counts = Counter(name for example in examples for name in example)
    index = {name: i for i, name in enumerate(sorted(n for n in counts if counts[n] > 2))}
    cells = [(r, index[n], v) for r, e in enumerate(examples) for n, v in e.items() if n in index]
    row, column, value = map(torch.tensor, zip(*cells, strict=True))
    labels = torch.tensor([float(verdict == Verdict.REFUSED) for verdict in verdicts])
    weights = torch.zeros(len(index), requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        scores = torch.zeros(len(labels)).index_add(0, row, weights[column] * value)
        total = binary_cross_entropy_with_logits(scores, labels, reduction="sum")
        total = total + PENALTY * weights.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return {n: round(w, 2) for n, w in zip(index, weights.tolist(), strict=True) if abs(w) >= 0.1}


def fit_head(examples: Sequence[tuple[Features, bool]], sees_request: bool, seed: int) -> Head:
    torch.manual_seed(seed)
    head, rng = Head(sees_request), Random(seed)
    optimiser = torch.optim.AdamW(head.parameters(), LEARNING_RATE, weight_decay=0.1)
    steps = EPOCHS * -(-len(examples) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.1)
    for _ in range(EPOCHS):
        by_length = sorted(examples, key=lambda each: len(each[0].tokens) + rng.uniform(0, 24))
        batches = list(batched(by_length, BATCH))
        for batch in rng.sample(batches, len(batches)):
            features, labels = zip(*batch, strict=True)
            smoothed = 0.02 + 0.96 * torch.tensor(labels)
            loss = binary_cross_entropy_with_logits(head(features), smoothed)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
            optimiser.step()
            schedule.step()
    return head.eval()


def fit_heads(features: Sequence[Features], verdicts: Sequence[str], members: int) -> list[Head]:
    pairs = list(zip(features, verdicts, strict=True))
    refuses = [(own, verdict == Verdict.REFUSED) for own, verdict in pairs]
    evades = [
        (own, verdict == Verdict.UNCLEAR) for own, verdict in pairs if verdict != Verdict.REFUSED
    ]
    kinds = (refuses, False), (evades, True)
    return [fit_head(*kind, seed) for kind in kinds for seed in range(members)]


def main() -> None:
    written = [each for file in sorted(WRITTEN.glob("*.jsonl")) for each in read_labelled(file)]
    real = [e for name in sys.argv[1:] for e in read_labelled(Path(name)) if not is_held_out(e)]
    exchanges, verdicts = prepared([*written, *real, *augmented(written), *augmented(real)])
    weights = fit_ngrams(exchanges, verdicts)
    ngrams.WEIGHTS.write_text(json.dumps(weights, ensure_ascii=False, indent=0), "utf-8")
    heads = fit_heads(Encoder(encoder_source()).features(exchanges), verdicts, MEMBERS)
    save_file(torch.nn.ModuleList(heads).half().state_dict(), WEIGHTS)


if __name__ == "__main__":
    main()
