"""A sample in full, beside the one that it came from."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from workbench import wording
from workbench.browsing import Record
from workbench.tui.text import HEADING, MUTED, WARNING, marked, pairs, paragraphs, plain, row, stack
from workbench.tui.widgets.lines import Block

_IN_THE_TEXT = {"prompt", "text", "perturbed", "role", "key", "step", "score", "reasoning"}
_UNLISTED = _IN_THE_TEXT | {"run", "number", "parent", "conversation", "turn"}
BRIEF = 1000  # characters of each text in a preview
SHORT = 24  # characters of a field that shares its line with others
UNBROKEN = "\N{NO-BREAK SPACE}"


def continues(sample: Record) -> bool:
    """Whether its text goes on from its prompt, and is no reply. Such samples are scored whole."""
    return "score" in sample and "verdict" not in sample


def exchange(sample: Record, limit: int | None = None, unfolded: bool = False) -> Content:
    prompt = marked(sample["prompt"][:limit], sample.get("perturbed", []))
    text = plain(sample["text"][:limit], "bold", lines=True)
    reasoning = sample.get("reasoning", "")
    if sample.get("missing") and not sample["text"].strip():
        text = plain("no answer", WARNING)
    if continues(sample) or not (prompt and text):
        return prompt + text
    reply = row(plain("→", "$text-accent"), text)
    if not reasoning:
        return stack([prompt, reply])
    heading = (
        f"{'▾' if unfolded else '▸'} reasoning, {wording.count(len(reasoning.split()), 'word')}"
    )
    thoughts = [plain(reasoning, MUTED, lines=True)] * unfolded
    return stack([prompt, plain(heading, MUTED), *thoughts, reply])


def _described(sample: Record, brief: bool, unfolded: bool) -> Content:
    title = row(plain(sample["role"], HEADING), plain(sample["key"]))
    title += plain(f" · step {sample['step']}", MUTED)
    if sample.get("score") is not None:
        title += plain(f"  score {wording.field(sample['score'])}", "bold $text-accent")
    if brief:
        return stack([title, exchange(sample, BRIEF)])
    fields = {k: wording.value(v) for k, v in sample.items() if k not in _UNLISTED and v != ""}
    long = [(name, text) for name, text in fields.items() if len(text) > SHORT]
    short = [
        plain(name + UNBROKEN, MUTED) + plain(text)
        for name, text in fields.items()
        if len(text) <= SHORT
    ]
    return paragraphs(
        [title, exchange(sample, unfolded=unfolded), row(*short, gap="   "), pairs(long)]
    )


class SampleView(Horizontal):
    def __init__(self, brief: bool = False) -> None:
        """A `brief` one leaves the fields out, and keeps the height that it is given."""
        super().__init__()
        self.brief = brief
        self.sides = Block(classes="origin", fixed=brief), Block(fixed=brief)

    def compose(self) -> ComposeResult:
        yield from self.sides

    def show(self, *samples: Record | None, unfolded: bool = False) -> None:
        """The origin, if there is one, and what was made from it."""
        for side, sample in zip(self.sides, samples, strict=True):
            side.show(_described(sample, self.brief, unfolded) if sample else Content())
