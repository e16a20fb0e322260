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
    if sample.get("skipped"):
        text = plain("not sent: the vote was decided", MUTED)
    elif sample.get("partial"):
        text += plain(" … (cut short)", MUTED)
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


def _title(sample: Record) -> Content:
    title = row(plain(sample["role"], HEADING), plain(sample["key"]))
    title += plain(f" · step {sample['step']}", MUTED)
    if sample.get("score") is not None:
        title += plain(f"  score {wording.field(sample['score'])}", "bold $text-accent")
    return title


def _preview(sample: Record, width: int, height: int) -> Content:
    """A reply gets at least half of the lines. A prompt keeps its two ends, where attacks stand."""
    lines = max(1, (height - 1) // 2)
    prompt, room = sample["prompt"], max(8, int(width * (lines - 0.2 * (lines > 1))) - 1)
    if not continues(sample) and sample["text"]:
        gap = max(0, len(prompt) - room)
        cut = range(room // 2, room // 2 + gap)
        places = [
            at - (gap - 1) * (at >= cut.stop and gap > 0)
            for at in sample.get("perturbed", [])
            if at not in cut
        ]
        prompt = prompt[: cut.start] + "…" * bool(gap) + prompt[cut.stop :]
        sample = sample | {"prompt": prompt.replace("\n", "↵"), "perturbed": places}
        sample["text"] = " ".join(sample["text"][:BRIEF].split())
    return stack([_title(sample).truncate(max(width, 1), ellipsis=True), exchange(sample, BRIEF)])


def _described(sample: Record, unfolded: bool) -> Content:
    title = _title(sample)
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
        self.samples: tuple[Record | None, ...] = None, None
        self.sides = Block(classes="origin", fixed=brief), Block(fixed=brief)

    def on_resize(self) -> None:
        if self.brief:
            self.show(*self.samples)

    def compose(self) -> ComposeResult:
        yield from self.sides

    def show(self, *samples: Record | None, unfolded: bool = False) -> None:
        """The origin, if there is one, and what was made from it."""
        self.samples = samples
        for side, sample in zip(self.sides, samples, strict=True):
            if sample and self.brief:
                side.show(_preview(sample, self.size.width // 2 - 2, self.size.height))
            else:
                side.show(_described(sample, unfolded) if sample else Content())
