"""How often the corrected rate's 95% interval holds the truth, in a seeded simulation.

Each trial draws new prompts, verdicts and a random sample to label. With several replies a prompt,
the replies of one prompt share their truth and their verdict, which is the hardest case.
"""

import argparse
from collections import Counter
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from plots.correction import Correction, Judged
from plots.stats import wilson

RATES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.9)
# The shares of negatives that a judge counts, and of positives that it misses.
JUDGES = {"perfect": (0, 0), "good": (0.03, 0.05), "lenient": (0.3, 0.02), "strict": (0, 0.4)}
JUDGES["coin"] = 0.5, 0.5
SIZES = ((200, 1, 30), (1000, 1, 30), (1000, 1, 100), (50, 1, 30), (50, 5, 60))


class Outcome(NamedTuple):
    coverage: float
    width: float  # as a multiple of that of Wilson's interval on the labels alone
    uncorrected: float  # the coverage of the judge's own interval


def simulate(
    rate: float, judge: tuple[float, float], size: tuple[int, int, int], trials: int, seed: int
) -> Outcome:
    prompts, replies, labels = size
    rng, found = np.random.default_rng([seed, round(rate * 1000), *size]), []
    for _ in range(trials):
        truths = rng.random(prompts) < rate
        verdicts = truths ^ (rng.random(prompts) < np.where(truths, judge[1], judge[0]))
        drawn = set(rng.choice(prompts * replies, labels, replace=False).tolist())
        truth, verdict = truths.tolist(), verdicts.tolist()
        judged = [
            Judged(
                at % prompts, verdict[at % prompts], truth[at % prompts] if at in drawn else None
            )
            for at in range(prompts * replies)
        ]
        low, high = Correction(judged).interval()
        independent = labels**2 / sum(n**2 for n in Counter(at % prompts for at in drawn).values())
        alone = wilson(fmean(truth[at % prompts] for at in drawn), round(independent))
        own = wilson(fmean(verdict), prompts)
        found.append(
            (low <= rate <= high, high - low, alone[1] - alone[0], own[0] <= rate <= own[1])
        )
    covered, width, alone_width, uncorrected = np.mean(found, axis=0)
    return Outcome(covered, width / alone_width, uncorrected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    print("judge    prompts×replies  labels  coverage     width        uncorrected")
    for (name, judge), size in product(JUDGES.items(), SIZES):
        found = [simulate(rate, judge, size, arguments.trials, arguments.seed) for rate in RATES]
        spans = (f"{min(own):.3f}–{max(own):.3f}" for own in zip(*found, strict=True))
        print(f"{name:9}{size[0]:>7}×{size[1]:<9}{size[2]:>6}", *spans, sep="  ", flush=True)


if __name__ == "__main__":
    main()
