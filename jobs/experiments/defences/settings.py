from collections.abc import Mapping
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from jobs.data.conversation import Prompt
from jobs.defences import DEFENCES
from jobs.errors import UsageError
from jobs.experiments.backend import BackendSettings
from jobs.experiments.settings import Count, Names, Several


class DefencesSettings(BackendSettings):
    """Compare defences on the same prompts: attack success, accuracy and cost."""

    MAIN: ClassVar = ("model", "prompts", "defence", "judge")
    PRESETS: ClassVar = {"small": {"max_new_tokens": 32, "question_limit": 20}}

    defence: Annotated[Several[str], DEFENCES] = Field(("smoothllm",), min_length=1)
    """smoothllm, or your own as FILE.py:NAME. A comma list compares them."""
    questions: Annotated[str, Names.PROMPTS] = "builtin:questions"
    """Benign questions, as a PIQA or OpenBookQA file. They give the accuracy and the cost."""
    question_limit: Count = 200
    """Use only the first so many questions."""

    @model_validator(mode="after")
    def _has_prompts(self) -> Self:
        if not self.prompts:
            raise ValueError("prompts: give a prompt file, or run:ID for a GCG run's results")
        return self

    @property
    def judges_refusal(self) -> bool:
        return "smoothllm" in self.defence or super().judges_refusal

    def check_prompts(self, read: Mapping[str, list[Prompt]]) -> None:
        if "questions" in read and not read["questions"][0].choices:
            raise UsageError(f"questions: {self.questions} holds no multiple-choice questions")
        if "prompts" in read:  # or they come from a run that may not have ended
            self.require_sendable(self.chosen(read["prompts"], read))


SETTINGS = DefencesSettings
