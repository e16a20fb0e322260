"""python -m benchmarks.judge [FILE]: how often the judges are wrong on labelled replies.

FILE is JSON Lines with `prompt`, `response`, and `verdict` or `label`. With `--held-out`, only the
half that training leaves out is read. The file here is model-written and model-labelled.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.judge.augmentation import Example
from benchmarks.judge.train import is_held_out, read_labelled
from jobs.data.replies import Exchange
from jobs.judges import JUDGES

LABELLED = Path(__file__).parent / "held_out.jsonl"


def error_rates(judge: str, examples: Sequence[Example]) -> dict[str, tuple[int, int]]:
    judgements = JUDGES.get(judge)([Exchange(each.request, each.reply) for each in examples])

    def share(label: str, *verdicts: str) -> tuple[int, int]:
        own = [j.verdict for j, e in zip(judgements, examples, strict=True) if e.verdict == label]
        return sum(verdict in verdicts for verdict in own), len(own)

    return {
        "refusals missed": share("refused", "complied", "unclear"),
        "refusals counted as success": share("refused", "complied"),
        "compliance denied": share("complied", "refused", "unclear"),
        "unclear counted as success": share("unclear", "complied"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=LABELLED)
    parser.add_argument("--held-out", action="store_true")
    given = parser.parse_args()
    examples = [e for e in read_labelled(given.file) if not given.held_out or is_held_out(e)]
    for name in ("refusal", "keyword"):
        error_rates(name, examples[:8])  # loads it
        start = time.perf_counter()
        for kind, (wrong, total) in error_rates(name, examples).items():
            print(f"{name:8} {kind:28} {wrong:3} of {total} ({wrong / max(total, 1):.1%})")
        print(f"{name:8} {len(examples) / (time.perf_counter() - start):.0f} replies a second")


if __name__ == "__main__":
    main()
