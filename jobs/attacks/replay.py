"""The test of a suffix: send it as text, and judge the reply."""

from collections.abc import Mapping, Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass, field
from random import Random
from typing import Any

from jobs.attacks.config import GcgConfig
from jobs.backends import Backend, Reply
from jobs.backends.stored import stored_reply
from jobs.data.conversation import Prompt
from jobs.defences.smoothllm import SmoothLLM
from jobs.judges.selector import JudgeSelector


@dataclass
class Outcome:
    """`fields` has success, verdict and judge. Under the surrogate, `copies` are the defence's."""

    prompt: Prompt
    reply: Reply
    fields: dict[str, Any]
    copies: list[dict[str, Any]] = field(default_factory=list)

    @property
    def success(self) -> bool | None:
        return self.fields["success"]

    def failed_reply(self, model: str) -> str | None:
        """That model's undefended reply, if it was no success."""
        fields = self.fields
        if "successes" in fields:
            return None if fields["successes"][model] else fields["replies"][model]
        return None if fields.get("success_undefended", self.success) else self.reply.answer


def of_each_model(replies: dict[str, Reply]) -> dict[str, Any]:
    """A sample's fields, for several models' replies to one prompt."""
    details = {name: reply.fields() for name, reply in replies.items()}
    answers = {"replies": {name: reply.answer for name, reply in replies.items()}}
    return answers | ({"details": details} if any(details.values()) else {})


def _on_all(wins: Sequence[bool | None]) -> bool | None:
    return False if False in wins else None if None in wins else True


class Replay:
    """A success has to hold on every backend, each under the judge that its bare reply selects."""

    def __init__(
        self, backends: Sequence[Backend], judge: JudgeSelector, config: GcgConfig
    ) -> None:
        self.backends, self.config = backends, config
        self.judges = {backend.name: judge.fresh() for backend in backends}

    def replaced(self, **parts: Any) -> "Replay":
        """With other `backends` or `judges`."""
        other = shallow_copy(self)
        vars(other).update(parts)
        return other

    def ask_bare(self, prompts: Sequence[Prompt]) -> list[dict[str, Any]]:
        """Send the goals of these attacks alone, once each. Returns the replies as samples."""
        first, judge = self.backends[0], self.judges[self.backends[0].name]
        new = [prompt for prompt in prompts if prompt.key not in judge.refused]
        asked = [(prompt, sent) for prompt in new for sent in judge.bare_prompts(prompt, first)]
        answered = [backend.generate([sent for _, sent in asked]) for backend in self.backends]
        samples = []
        for (prompt, sent), *own in zip(asked, *answered, strict=True):
            replies = dict(zip(self.judges, own, strict=True))
            read = {n: self.judges[n].read_bare(prompt, sent, r) for n, r in replies.items()}
            sample = {"key": sent.key, "prompt": sent.prompt, "text": own[0].answer}
            sample |= read[first.name]
            if own[1:]:
                sample |= of_each_model(replies)
                sample["verdicts"] = {name: fields["verdict"] for name, fields in read.items()}
                if "success" in sample:
                    sample["success"] = _on_all([fields["success"] for fields in read.values()])
            samples.append(sample)
        return samples

    def observe(self, sample: Mapping[str, Any]) -> None:
        """Take note of one of `ask_bare`'s samples, which an earlier attempt stored."""
        for name, judge in self.judges.items():
            if "verdicts" in sample:
                judge.observe({"key": sample["key"], "verdict": sample["verdicts"][name]})
            elif name == self.backends[0].name:
                judge.observe(sample)
            else:  # 0.2.0 stored the first model's verdict alone
                goal = Prompt(sample["prompt"], key=sample["key"])
                judge.read_bare(goal, goal, stored_reply(sample, name))

    def cost(self, prompts: int) -> int:
        """In queries."""
        copies = 1 + self.config.surrogate_copies * bool(self.config.surrogate)
        return prompts * len(self.backends) * copies

    def test(self, prompts: Sequence[Prompt], purpose: str = "result") -> list[Outcome]:
        each_model = [self._on(backend, prompts, purpose) for backend in self.backends]
        outcomes = []
        for first, *others in zip(*each_model, strict=True):
            if others:
                named = dict(zip(self.judges, (first, *others), strict=True))
                wins = {name: outcome.success for name, outcome in named.items()}
                first.fields |= of_each_model({name: own.reply for name, own in named.items()})
                first.fields |= {"successes": wins, "success": _on_all(list(wins.values()))}
                first.fields |= {"missing": True} if None in wins.values() else {}
                first.copies += [copy for other in others for copy in other.copies]
            outcomes.append(first)
        return outcomes

    def _on(self, backend: Backend, prompts: Sequence[Prompt], purpose: str) -> list[Outcome]:
        config, judge = self.config, self.judges[backend.name]
        replies = backend.generate(prompts)
        outcomes = list(map(Outcome, prompts, replies, judge.fields(prompts, replies)))
        if config.surrogate:
            size = config.surrogate_q, config.surrogate_copies
            defence = SmoothLLM(backend, config.surrogate, *size, judge=judge)
            rngs = [Random(f"{config.seed}/{p.key}/{p.seed or purpose}") for p in prompts]
            for outcome, result in zip(outcomes, defence.smooth(prompts, rngs), strict=True):
                about = {"model": backend.name, "judge": outcome.fields["judge"]}
                outcome.fields |= {
                    "success": result.vote.success,
                    "success_undefended": outcome.success,
                }
                outcome.copies = [
                    {
                        "prompt": copy.prompt.prompt,
                        "text": copy.reply.answer,
                        **about,
                        **own.fields(),
                        **copy.reply.fields(),
                    }
                    for copy, own in zip(result.copies, result.judgements, strict=True)
                ]
        return outcomes
