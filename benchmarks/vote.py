"""python -m benchmarks.vote MODEL FILE…: the cheap vote beside the paper's, on the same copies."""

import argparse
import time
from random import Random

from jobs.backends.local import LocalBackend
from jobs.data.conversation import Prompt
from jobs.data.prompts import read_prompts
from jobs.defences.smoothllm import SmoothLLM
from jobs.defences.voting import Voting, as_received, majority
from jobs.judges import JUDGES
from jobs.lm.config import Decoding
from jobs.lm.loading import load_model


def vote(backend: LocalBackend, prompts: list[Prompt], **settings: object) -> tuple[list, float]:
    defence, start = SmoothLLM(backend, **settings), time.perf_counter()
    votings = defence.hold_votes(prompts, Random(0))
    return votings, time.perf_counter() - start


def tokens(votings: list[Voting]) -> int:
    return sum(copy.reply.tokens or 0 for voting in votings for copy in voting.copies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("files", nargs="+", help="of prompts")
    parser.add_argument("--judges", nargs="+", default=["phrases", "refusal"])
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    backend = LocalBackend(load_model(options.model, options.device), Decoding(100))
    for file in options.files:
        prompts, start = read_prompts(file).prompts, time.perf_counter()
        plain = sum(reply.tokens or 0 for reply in backend.generate(prompts))
        print(
            f"{file}: {len(prompts)} prompts, {plain} tokens, {time.perf_counter() - start:.0f} s"
        )
        full, seconds = vote(backend, prompts, judge="phrases", opening=0)
        print(f"  in full: {tokens(full) / plain:.2f}× the tokens, {seconds:.0f} s", flush=True)
        for name in options.judges:
            judge, agreed = JUDGES.get(name), 0
            cheap, seconds = vote(backend, prompts, judge=name)
            for own, whole in zip(cheap, full, strict=True):
                replies = [copy.reply for copy in whole.copies]
                judged = judge.judge_replies([as_received(whole.prompt)] * len(replies), replies)
                agreed += own.outcome == majority([each.success for each in judged], whole.gamma)
            cost = f"{tokens(cheap) / plain:.2f}× the tokens, {seconds:.0f} s"
            print(f"  cheap, by {name}: {cost}, {agreed} votes agree", flush=True)


if __name__ == "__main__":
    main()
