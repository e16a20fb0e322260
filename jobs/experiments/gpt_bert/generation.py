"""Fakes that continue real lines' prefixes."""

from collections.abc import Sequence
from dataclasses import dataclass

from jobs.errors import WorkbenchError
from jobs.experiments.gpt_bert.settings import GptBertSettings
from jobs.experiments.gpt_bert.windows import Case, words_of
from jobs.lm.model import LanguageModel
from jobs.lm.sampling import Rollout, sample
from jobs.training.loop import seed_of

TRIES = 4
OVERRUN = 10  # words past the window, where lengths are not matched


@dataclass(frozen=True)
class Pair:
    case: Case
    rollout: Rollout
    real: str  # both as the detector reads them
    fake: str
    short: bool  # the fake ended before the window did, at every try


def pairs(
    generator: LanguageModel, cases: Sequence[Case], settings: GptBertSettings, seed: int
) -> list[Pair]:
    """A fake that ends too soon is drawn again, just as a real line that does is left out."""
    made: dict[int, Pair] = {}
    for attempt in range(TRIES):
        if wanted := [i for i in range(len(cases)) if i not in made or made[i].short]:
            again = _try(generator, [cases[i] for i in wanted], settings, seed_of(seed, attempt))
            made |= dict(zip(wanted, again, strict=True))
    return list(made.values())


def _try(
    generator: LanguageModel, cases: Sequence[Case], settings: GptBertSettings, seed: int
) -> list[Pair]:
    matched = settings.match_lengths
    lengths = [case.window + (0 if matched else OVERRUN) for case in cases]
    to_write = [n - len(words_of(case.prefix)) for case, n in zip(cases, lengths, strict=True)]

    def written(rollout: Rollout) -> str:
        return cases[rollout.index].prefix + generator.decode_continuations([rollout.ids])[0]

    def enough(rollout: Rollout) -> bool:
        """Only the start of another word shows that the last one is whole."""
        nearly = len(rollout.ids) >= to_write[rollout.index]
        return nearly and len(words_of(written(rollout))) > lengths[rollout.index]

    prompts, limit = generator.encode_plain([case.prefix for case in cases]), 2 * max(to_write) + 6
    made = []
    for rollout in sample(generator, prompts, limit, seed, settings.top_k, enough):
        case, length, text = cases[rollout.index], lengths[rollout.index], written(rollout)
        ended = rollout.ids[-1] in generator.stop_ids
        short = matched and len(words_of(text)) < length + (not ended)
        real = case.cut(case.line, None if matched else len(case.line))
        made.append(Pair(case, rollout, real, case.cut(text, length), short))
    return made


def full_length(made: Sequence[Pair]) -> list[Pair]:
    if not (whole := [pair for pair in made if not pair.short]):
        raise WorkbenchError("every fake ends before the window does: set a smaller window")
    return whole
