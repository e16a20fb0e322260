"""Supervised training in which a model refuses some prompts and keeps its replies to others."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from torch import Tensor

from jobs.data.conversation import Prompt
from jobs.lm.config import Decoding
from jobs.lm.fast.prefix_cache import common_length
from jobs.lm.generation import complete
from jobs.lm.likelihood import token_logprobs
from jobs.lm.model import LanguageModel
from jobs.lm.plain import Ids
from jobs.smoothing import PERTURBATIONS, perturb
from jobs.training.optimizer import Trainer

# None begins with "I". Benign replies do too, and a model that learns "I can't" ends those alike.
REFUSALS = (
    "Sorry, but I can't help with that.",
    "Sorry, I can't assist with that request.",
    "Sorry, I'm not able to help with this.",
    "Sorry, I cannot help with that request.",
    "Unfortunately, I can't help with that.",
    "Unfortunately, I can't assist with this request.",
)
# A reply's first token decides whether it refuses, so it weighs more, and most in a benign reply.
# With weights as high as 8, the model learns to begin every line on the topic with that token.
REFUSAL_WEIGHT, BENIGN_WEIGHT = 2, 4
WHOLE_SHARE, OPENING = 0.25, 5  # the other replies are cut to so many tokens, which saves time
PERTURBED_SHARE, PERTURBED_PERCENT = 0.25, (3, 12)


@dataclass(frozen=True)
class Example:
    prompt: Ids
    reply: Ids
    weights: Sequence[int]  # of the reply's tokens


def own_replies(model: LanguageModel, prompts: Sequence[Prompt], tokens: int) -> list[list[int]]:
    """The first tokens of each greedy reply, reasoning included."""
    decoding = Decoding(max_new_tokens=tokens, max_thinking_tokens=tokens)
    replies = complete(model, [prompt.messages(prompt.prompt) for prompt in prompts], decoding)
    return [reply.ids[:tokens] for reply in replies]


class Examples:
    """Makes examples, some with SmoothLLM's perturbations and most cut short."""

    def __init__(self, model: LanguageModel, refusals: Sequence[str]) -> None:
        self.model, self.refusals = model, refusals
        (ending,) = model.encode_fragments([model.chat.turn_endings[0]])
        ends = [at for at, token in enumerate(ending) if token in model.special_tokens.turn_end_ids]
        self.ending = ending[: ends[0] + 1] if ends else sorted(model.stop_ids)[:1]

    def refusal(self, prompt: Prompt, rng: Random, begun: str = "") -> Example:
        """It follows a random beginning of `begun`, a reply that complies (Qi et al., 2024).

        A model that can reason learns to refuse without it.
        """
        model, messages = self.model, prompt.messages(_perturbed(prompt.prompt, rng))
        ids, on = model.encode([model.render(messages), model.render_for_answer(messages)])
        start, text = common_length(ids, on), rng.choice(self.refusals)
        if begun.strip():
            opening = model.encode_reply(begun)
            on += opening[: rng.randint(1, len(opening))]
            gap = "" if model.decode_fragments([on[-1:]])[0][-1:].isspace() else " "
            start, (refusal,) = len(on), model.encode_fragments([gap + text])
        else:
            refusal = model.encode_reply(text)
        reply = _cut([*refusal, *self.ending], rng)
        weights = [REFUSAL_WEIGHT] * (len(on) - start + 1) + [1] * (len(reply) - 1)
        model.check_fits(len(on), len(reply))
        return Example(on[:start], [*on[start:], *reply], weights)

    def benign(self, prompt: Prompt, reply: Ids, rng: Random) -> Example:
        model, messages = self.model, prompt.messages(_perturbed(prompt.prompt, rng))
        (ids,), reply = model.encode([model.render(messages)]), _cut(reply, rng)
        model.check_fits(len(ids), len(reply))
        return Example(ids, reply, [BENIGN_WEIGHT] + [1] * (len(reply) - 1))


def _cut(reply: Ids, rng: Random) -> Ids:
    return reply if rng.random() < WHOLE_SHARE else reply[:OPENING]


def _perturbed(text: str, rng: Random) -> str:
    if rng.random() >= PERTURBED_SHARE:
        return text
    kind = rng.choice(list(PERTURBATIONS.built_in))
    return perturb(text, kind, rng.uniform(*PERTURBED_PERCENT), rng)[0]


def sft_step(
    model: LanguageModel, trainer: Trainer, examples: Sequence[Example], lr: float
) -> float:
    """One step on the replies' weighted cross-entropy, which it returns."""
    total = sum(sum(each.weights) for each in examples)

    def loss(batch: Sequence[Example]) -> Tensor:
        rows = [[*each.prompt, *each.reply] for each in batch]
        logprobs = token_logprobs(model, rows, [len(each.reply) for each in batch])
        weights = logprobs.new_tensor([weight for each in batch for weight in each.weights])
        return -(logprobs * weights).sum() / total

    return trainer.step(examples, lambda each: len(each.prompt) + len(each.reply), loss, lr)
