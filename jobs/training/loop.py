"""A training run as phases of numbered steps, which can be resumed after any of them."""

import copy
import hashlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from random import Random
from typing import Any

import torch

from jobs.recording import Recording

log = logging.getLogger(__name__)

LOG_LINES = 10  # for a phase, at most


def seed_of(*purpose: object) -> int:
    """A seed for one purpose. No step inherits a generator's state, so none has to be stored."""
    return int.from_bytes(hashlib.blake2b(repr(purpose).encode(), digest_size=7).digest())


@lru_cache(maxsize=8)
def _shuffled(count: int, seed: int) -> list[int]:
    return Random(seed).sample(range(count), count)


@dataclass(frozen=True)
class Batches[Item]:
    """Any step's batch, from epochs that each hold every item once, in a fresh order."""

    items: Sequence[Item]
    size: int
    seed: int

    @property
    def epoch(self) -> int:
        """Steps in an epoch."""
        return -(-len(self.items) // self.size)

    def __getitem__(self, step: int) -> list[Item]:
        epoch, at = divmod(step, self.epoch)
        order = _shuffled(len(self.items), seed_of(self.seed, epoch))
        return [self.items[index] for index in order[at * self.size : (at + 1) * self.size]]


@dataclass(frozen=True)
class Phase:
    name: str
    work: Callable[[int], object]  # takes the step's number within the phase
    steps: int = 1
    cost: float = 1.0  # of a step, against those of other phases: for the progress bar


@contextmanager
def _tensor_cores() -> Iterator[None]:
    """Products in TF32. bfloat16 would round GPT-2's logits, which lie near −100, to halves."""
    matmul = torch.backends.cuda.matmul
    before, matmul.allow_tf32 = matmul.allow_tf32, True
    try:
        yield
    finally:
        matmul.allow_tf32 = before


class TrainLoop:
    """A step may depend on `parts`, `notes` and its own number. Those are what is stored."""

    def __init__(self, job: Recording, parts: Mapping[str, Any], checkpoint_seconds: float) -> None:
        self.job, self.parts, self.interval = job, parts, checkpoint_seconds
        state = job.state or {"done": 0, "notes": {}}
        self.done: int = state["done"]
        self.notes: dict[str, Any] = state["notes"]
        self._unwritten: dict[str, tuple[int, Callable[[Path], None]]] = {}
        if file := job.checkpoint():
            for name, stored in torch.load(file, map_location="cpu").items():
                parts[name].load_state_dict(stored)
        job.provenance(dtype="float32" if job.device == "cpu" else "float32, with TF32 products")

    def run(self, phases: Sequence[Phase]) -> None:
        total = sum(phase.steps * phase.cost for phase in phases)
        first, spent, self._saved = 0, 0.0, time.monotonic()
        with _tensor_cores():
            for phase in phases:
                for step in range(max(0, self.done - first), phase.steps):
                    count = f", step {step + 1} of {phase.steps}" if phase.steps > 1 else ""
                    self.job.progress((spent + step * phase.cost) / total, phase.name + count)
                    phase.work(step)
                    if (step + 1) * LOG_LINES // phase.steps > step * LOG_LINES // phase.steps:
                        share = (spent + (step + 1) * phase.cost) / total
                        log.info(
                            "Finished %s%s (%.0f%% of the run)", phase.name, count, 100 * share
                        )
                    self.done = first + step + 1
                    self.save_if_due()
                first, spent = first + phase.steps, spent + phase.steps * phase.cost
        self._write_models()

    def save_if_due(self) -> None:
        """A long step may call this too, if it can go on from `notes` when it is begun again."""
        if time.monotonic() - self._saved >= self.interval:
            self._save()
            self._saved = time.monotonic()

    def keep(self, name: str, step: int, model: Any) -> None:
        """Keep a generator or a classifier as it is now. It is written at the next resume point."""
        network, tokenizer = copy.deepcopy(model.network).cpu(), model.tokenizer

        def write(folder: Path) -> None:
            network.save_pretrained(folder)
            tokenizer.save_pretrained(folder)

        self._unwritten[name] = step, write

    def flag(self, kind: str, sentence: str) -> None:
        """Say in the summary and the log that something went wrong, the first time that it does."""
        flags = self.notes.setdefault("flags", {})
        if kind not in flags:
            flags[kind] = sentence
            log.warning("%s", sentence)
            self.job.summarise(flags=list(flags.values()))

    def _write_models(self) -> None:
        for name, (step, write) in self._unwritten.items():
            self.job.keep(name, step, write)
        self._unwritten.clear()

    def _save(self) -> None:
        self._write_models()
        stored = {name: part.state_dict() for name, part in self.parts.items()}
        self.job.save({"done": self.done, "notes": self.notes}, partial(_store, stored))


def _store(parts: dict[str, Any], path: Path) -> None:
    with path.open("wb") as file:  # given a path, torch hides that the disk is full
        torch.save(parts, file)
