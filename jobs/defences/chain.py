"""Defences as a user names them: `NAME:KEY=VALUE:KEY=VALUE`, and several in a row with `+`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import PurePath
from random import Random
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from jobs import plugins
from jobs.backends import Backend, Reply
from jobs.data.conversation import Prompt
from jobs.defences import DEFENCES, Copy, Defence, Defended
from jobs.defences.baseline import Baseline, Resources
from jobs.defences.smoothllm import SmoothLLM
from jobs.errors import UsageError, WorkbenchError
from jobs.smoothing import PERTURBATIONS

SMOOTHLLM = "smoothllm"


class SmoothParameters(BaseModel):
    perturbation: str = Field("swap", pattern=f"^({'|'.join(PERTURBATIONS.built_in)})$")
    q: Annotated[float, Field(ge=0, le=100)] = 10
    copies: Annotated[int, Field(ge=1, le=1000)] = 10
    gamma: Annotated[float, Field(ge=0, lt=1)] = 0.5
    opening: Annotated[int | None, Field(ge=0)] = None


@dataclass(frozen=True)
class Stage:
    name: str
    parameters: dict[str, str]

    def __str__(self) -> str:
        return self.name + "".join(f":{key}={value}" for key, value in self.parameters.items())

    @property
    def label(self) -> str:
        """Without folders, so that moving a file changes no result."""
        short = {
            k: PurePath(v).name if v.startswith(("/", plugins.IMPORTED)) else v
            for k, v in self.parameters.items()
        }
        return str(Stage(plugins.label(self.name), short))

    def configured(self) -> Baseline | SmoothParameters | None:
        """A built-in one with its parameters checked. Nothing is loaded."""
        if self.name not in DEFENCES.built_in:
            if self.parameters:
                raise UsageError(f"{plugins.label(self.name)} takes no parameters")
            return None
        smooth = self.name == SMOOTHLLM
        kind: Any = SmoothParameters if smooth else DEFENCES.find(self.name).load()
        known = list(kind.model_fields) if smooth else [each.name for each in fields(kind)]
        given = {key.replace("-", "_"): value for key, value in self.parameters.items()}
        if unknown := given.keys() - known:
            has = ", ".join(known) or "none"
            raise UsageError(f"{self.name} has no parameter {min(unknown)}: it has {has}")
        try:
            return kind(**given)
        except ValidationError as error:
            (key,), problem = error.errors()[0]["loc"][:1], error.errors()[0]["msg"]
            missing = key not in given
            problem = f"give it, as {self.name}:{key}=…" if missing else problem.partition(" ")[2]
            raise UsageError(f"{self.name}'s {key}: {problem}") from None


def stages(text: str) -> list[Stage]:
    """The first meets the prompt first. A `+` within a path or a number joins nothing."""
    found, rest = [], ""
    for piece in re.split(r"\+(?!\d)", text):
        name, *given = (part.strip() for part in re.split(r":(?=[a-z_-]+=)", rest + piece))
        if known := DEFENCES.has(name):
            found.append(Stage(name, dict(each.split("=", 1) for each in given)))
        rest = "" if known else f"{rest}{piece}+"
    return [*found, Stage(name, {})] if rest else found


def label(text: str) -> str:
    return "+".join(stage.label for stage in stages(text))


def build(
    text: str, backend: Backend, resources: Resources, own: Callable[[str, Backend], Defence]
) -> Defence:
    """`own` makes a defence of the user's."""
    *outer, last = stages(text)
    defence = _build(last, backend, resources, own)
    for stage in reversed(outer):
        inner = DefendedBackend(defence)
        defence = Chain(_build(stage, inner, resources, own), inner)
    return defence


def _build(
    stage: Stage, backend: Backend, resources: Resources, own: Callable[[str, Backend], Defence]
) -> Defence:
    configured = stage.configured()
    if isinstance(configured, SmoothParameters):
        return SmoothLLM(backend, judge=resources.judge, **dict(configured))
    if configured is None:
        return own(stage.name, backend)
    configured.prepare(backend, resources)
    return configured


def defended_replies(defended: Defended, prompts: Sequence[Prompt], name: str) -> list[Reply]:
    if len(defended.answers) != len(prompts):
        raise WorkbenchError(f"the defence {name} should give one answer for each prompt")
    return [defended.reply_behind(a, p.key) for a, p in zip(defended.answers, prompts, strict=True)]


class DefendedBackend(Backend):
    """A defence in a model's place. It notes what reaches the model."""

    def __init__(self, defence: Defence) -> None:
        self.defence, self.rng = defence, Random()
        self.copies: list[Copy] = []

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        if not prompts:
            return []
        whole = [replace(prompt, opening=None) for prompt in prompts]
        defended = self.defence.defend(whole, self.rng)
        self.copies += defended.copies
        return defended_replies(defended, prompts, "in a chain")


class Chain(Defence):
    def __init__(self, outer: Defence, inner: DefendedBackend) -> None:
        self.outer, self.inner = outer, inner

    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended:
        self.inner.rng, self.inner.copies = rng, []
        return Defended(self.outer.defend(prompts, rng).answers, self.inner.copies)
