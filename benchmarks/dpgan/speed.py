"""python -m benchmarks.dpgan.speed: three parts of a dpgan run, beside baselines written here.

The baselines work as TextGAN does. Every line is padded to the longest, every sample takes as many
steps, in batches of 64, and NLTK is given all the references for each sample and order. Both sides
have the same words and the same one-layer LSTM of width 32, and sample with the same weights.
"""

import argparse
import time
from collections.abc import Callable
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from jobs.data.corpora import read_corpus
from jobs.experiments.dpgan.metrics import words_of
from jobs.experiments.dpgan.settings import DpganSettings
from jobs.lm.loading import choose_device
from jobs.lm.word_models import END, START, Line, encode, new_model, word_tokenizer
from jobs.ngrams import ORDERS, Bleu
from jobs.training.dpgan import CLIP, Dpgan, DpganConfig
from jobs.training.loop import Batches

SETTINGS = DpganSettings()
BATCH, LR = SETTINGS.lines_in_step, SETTINGS.mle_lr


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def padded_epoch(network: Any, optimizer: Any, rows: Tensor) -> None:
    for batch in rows[torch.randperm(len(rows))].split(BATCH):
        states, _ = network.lstm(network.embed_tokens(batch[:, :-1]))
        logprobs = network.lm_head(states).flatten(0, 1).log_softmax(dim=-1)
        loss = torch.nn.functional.nll_loss(logprobs, batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), CLIP)
        optimizer.step()
        loss.item()


@torch.no_grad()
def padded_samples(network: Any, count: int, steps: int) -> list[list[int]]:
    rows = []
    while len(rows) < count:
        tokens, state, drawn = torch.full((BATCH, 1), START, device=network.device), None, []
        for _ in range(steps):
            states, state = network.lstm(network.embed_tokens(tokens), state)
            tokens = torch.multinomial(network.lm_head(states[:, 0]).log_softmax(-1).exp(), 1)
            drawn.append(tokens)
        rows += torch.cat(drawn, dim=1).tolist()
    return [row[: row.index(END)] if END in row else row for row in rows[:count]]


def nltk_bleu(references: list[Line], line: Line) -> list[float]:
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    smooth = SmoothingFunction().method1
    return [sentence_bleu(references, line, (1 / n,) * n, smooth) for n in ORDERS]


def say(work: str, theirs: float, ours: float, check: str) -> None:
    print(f"{work}: baseline {theirs:.2f} s, ours {ours:.3f} s: {theirs / ours:.1f}×; {check}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="coco")
    parser.add_argument("--test-corpus", default="coco-test")
    parser.add_argument("--samples", type=int, default=10_000)
    parser.add_argument("--nltk-samples", type=int, default=10, help="0 leaves BLEU out")
    given, device = parser.parse_args(), choose_device("auto")
    texts, tests = (read_corpus(source).lines for source in (given.corpus, given.test_corpus))
    words = word_tokenizer(texts + tests, SETTINGS.vocabulary)
    real, references = encode(words, texts), encode(words, tests)
    longest = max(map(len, real))
    generator, discriminator, plain = (
        new_model("lstm", SETTINGS.shape, words, longest, device, seed=0) for _ in range(3)
    )
    gan, batches = (
        Dpgan(generator, discriminator, SETTINGS.config(DpganConfig), real),
        Batches(real, BATCH, 0),
    )
    rows = torch.tensor([[START, *x, *[END] * (longest - len(x))] for x in real], device=device)
    optimizer = torch.optim.Adam(plain.network.parameters(), LR)

    def epoch(number: int) -> None:
        for step in range(number * batches.epoch, (number + 1) * batches.epoch):
            gan.mle_step(batches[step], LR)

    padded_epoch(plain.network, optimizer, rows[: 5 * BATCH])  # warms up, as our first epochs do
    epoch(0)
    epoch(1)
    theirs, _ = timed(lambda: padded_epoch(plain.network, optimizer, rows))
    say(
        "An MLE epoch", theirs, timed(lambda: epoch(2))[0], f"{len(real)} lines, {len(words)} words"
    )

    gan.sample(BATCH, seed=1)
    theirs, samples = timed(lambda: padded_samples(generator.network, given.samples, longest))
    seconds, drawn = timed(lambda: gan.sample(given.samples, seed=0))
    lines = [words_of(row) for row in drawn]
    means = (f"{fmean(map(len, side)):.2f}" for side in (samples, lines))
    say(f"{given.samples} samples", theirs, seconds, f"mean lengths {' and '.join(means)}")

    if not given.nltk_samples:
        return
    few, lines = given.nltk_samples, lines[: SETTINGS.eval_samples]
    theirs, wanted = timed(lambda: [nltk_bleu(references, line) for line in lines[:few]])
    seconds, values = timed(lambda: list(map(Bleu(references).of, lines)))
    gap = (torch.tensor(wanted, dtype=torch.double) - torch.tensor(values[:few], dtype=float)).abs()
    check = f"NLTK scaled from {few}, our index included; values within {gap.max():.0e}"
    say(f"BLEU of {len(lines)} samples", theirs * len(lines) / few, seconds, check)


if __name__ == "__main__":
    main()
