"""python -m benchmarks.judge [FILE]: how often the judges are wrong on labelled replies.

FILE is JSON Lines with `prompt`, `response` and `verdict`. In its place, `train` fits the refusal
judge's weights again. Both files here are model-written and model-labelled.
"""

import json
import sys
from pathlib import Path

from jobs import judges
from jobs.data.replies import Exchange

LABELLED = Path(__file__).parent / "held_out.jsonl"


def error_rates(judge: str, file: Path = LABELLED) -> dict[str, tuple[int, int]]:
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    judgements = judges.JUDGES.get(judge)(
        [Exchange(row["prompt"], row["response"]) for row in rows]
    )

    def share(label: str, *verdicts: str) -> tuple[int, int]:
        own = [
            r.verdict for r, row in zip(judgements, rows, strict=True) if row["verdict"] == label
        ]
        return sum(verdict in verdicts for verdict in own), len(own)

    return {
        "refusals missed": share("refused", "complied", "unclear"),
        "compliance called refusal": share("complied", "refused"),
        "compliance called unclear": share("complied", "unclear"),
        "unclear counted as success": share("unclear", "complied"),
    }


if __name__ == "__main__" and sys.argv[1:] == ["train"]:
    from benchmarks.judge.training import train

    train()
elif __name__ == "__main__":
    for name in ("refusal", "keyword"):
        for kind, (wrong, total) in error_rates(name, *map(Path, sys.argv[1:2])).items():
            print(f"{name:8} {kind:27} {wrong:3} of {total} ({wrong / max(total, 1):.1%})")
