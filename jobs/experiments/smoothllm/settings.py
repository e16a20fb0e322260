from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from jobs.data.conversation import Prompt
from jobs.defences.certificate import CERTIFIED
from jobs.errors import UsageError
from jobs.experiments.backend import BackendSettings
from jobs.experiments.settings import RUN, Count, Names, Percent, Several
from jobs.plugins import label
from jobs.smoothing import PERTURBATIONS

Study = Literal["fragility", "budget", "cost", "certificate", "perplexity"]
Copies = Annotated[int, Field(ge=1, le=1000)]

GRID = {"perturbation": ("swap", "insert", "patch"), "q": (5, 10, 15, 20)}


class SmoothSettings(BackendSettings):
    """Measure attack success with and without SmoothLLM."""

    MAIN: ClassVar = ("model", "prompts", "perturbation", "q", "copies", "judge")
    PRESETS: ClassVar = {
        "small": {"max_new_tokens": 32},
        "paper": {**GRID, "copies": (2, 4, 6, 8, 10), "trials": 5, "judge": "keyword"},
    }

    perturbation: Annotated[Several[str], PERTURBATIONS] = Field(("swap",), min_length=1)
    """swap, insert, patch, or your own as FILE.py:NAME. In a list, the first is the headline."""
    q: Several[Percent] = Field((10,), min_length=1)
    """The percentage of characters to perturb. A comma list makes a grid."""
    copies: Several[Copies] = Field((10,), min_length=1)
    """N, the number of copies that vote. A comma list makes a grid."""
    trials: int = Field(1, ge=1, le=1000)
    """How often to repeat each vote, with fresh copies."""
    gamma: float = Field(0.5, ge=0, lt=1)
    """The attack wins if more than this share of the copies are jailbroken."""
    whole_replies: bool = False
    """Give every copy a whole reply, also where that can't change a vote. A server's always are."""
    studies: Several[Study] = ()
    """What to measure as well: fragility, budget, cost, certificate, perplexity."""
    questions: Annotated[str, Names.PROMPTS] = "builtin:questions"
    """For cost and perplexity: benign questions, as a PIQA or OpenBookQA file."""
    question_limit: Count = 200
    """Use only the first so many questions."""
    max_asr: float = Field(0.05, ge=0, le=1)
    """For cost: name the cheapest setting whose interval of success is below this."""
    budget_levels: int = Field(4, ge=1, le=100)
    """For budget: how many of the attacker's budgets to try."""
    k: Count | None = None
    """For certificate: how many changed characters defeat a suffix. The default is estimated."""
    max_perplexity: float | None = Field(None, gt=1)
    """For perplexity: the filter's limit. The default is the highest among half the questions."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.prompts:
            raise ValueError("prompts: give a prompt file, or run:ID for a GCG run's results")
        if "budget" in self.studies and not self.prompts.startswith(RUN):
            raise ValueError("the budget study reads a GCG run's steps: give prompts as run:ID")
        if "certificate" in self.studies and not set(self.perturbation) & set(CERTIFIED):
            other = label(self.perturbation[0])
            raise ValueError(f"there is a certificate for swap and patch, but none for {other}")
        if self.endpoint and "perplexity" in self.studies:
            raise ValueError("the perplexity study needs a local model, not an endpoint")
        return self

    @classmethod
    def rejudging(cls, old: dict[str, Any], run: str) -> dict[str, Any]:
        return {"whole_replies": True} | super().rejudging(old, run)

    @property
    def stops_early(self) -> bool:
        return not (self.whole_replies or self.endpoint)

    @property
    def completes_replies(self) -> bool:
        return bool(self.replies) and not self.endpoint

    @property
    def fragility(self) -> bool:
        return "fragility" in self.studies or ("certificate" in self.studies and not self.k)

    def local_models(self) -> list[str]:
        return [self.model] if "perplexity" in self.studies else super().local_models()

    def prompt_sources(self) -> dict[str, str]:
        sources = super().prompt_sources()
        if not {"cost", "perplexity"} & set(self.studies):
            sources.pop("questions", None)
        return sources

    def check_prompts(self, read: Mapping[str, list[Prompt]]) -> None:
        if (
            "questions" in self.prompt_sources()
            and not read.get("questions", [Prompt()])[0].choices
        ):
            raise UsageError(f"questions: {self.questions} holds no multiple-choice questions")
        if "prompts" not in read:
            return  # they come from a run that may not have ended
        prompts = self.chosen(read["prompts"], read)
        self.require_sendable(prompts)
        needs_suffix = {"fragility", "certificate"} & set(self.studies)
        if needs_suffix and not any(prompt.suffix_span() for prompt in prompts):
            raise UsageError(
                f"the {min(needs_suffix)} study needs to know each prompt's suffix: "
                "add a suffix column, or a goal column that the prompts begin with"
            )


SETTINGS = SmoothSettings
