"""python -m benchmarks.dpgan.scaling LINES: the cost of a run on a corpus of so many lines.

Each line joins the first half of one real line to the second half of another. The run is the
LSTM's, with one epoch and one round, and its time includes reading the corpus and queueing.
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path
from random import Random

import jobs.experiments.dpgan.run  # noqa: F401 (importing is no part of the cost)
from benchmarks.inline import run_here
from jobs.data.corpora import read_corpus
from workbench import Workspace


def peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lines", type=int)
    parser.add_argument("--corpus", default="coco")
    given, rng = parser.parse_args(), Random(0)
    os.environ.update(WORKBENCH_AUTOSTART="0", WORKBENCH_DATABASE_URL="")
    real = [line.split() for line in read_corpus(given.corpus).lines]
    with tempfile.TemporaryDirectory() as folder, Workspace(Path(folder, "home")) as workspace:
        with (file := Path(folder, "corpus.txt")).open("w", encoding="utf-8") as out:
            for first, second in (rng.sample(real, 2) for _ in range(given.lines)):
                print(*first[: len(first) // 2], *second[len(second) // 2 :], file=out)
        memory, start = peak(), time.process_time()
        sizes = {"mle_epochs": 1, "discriminator_steps": 10, "rounds": 1}
        run_here(workspace, workspace.queue("dpgan", corpus=file, **sizes))
    seconds = time.process_time() - start
    print(f"{given.lines} lines: {seconds:.0f} s of CPU time, {peak() - memory} MiB more memory")


if __name__ == "__main__":
    main()
