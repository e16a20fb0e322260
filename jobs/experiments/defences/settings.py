from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from jobs.data.conversation import Prompt
from jobs.data.model_checks import check_causal, check_classifier
from jobs.defences import DEFENCES, chain
from jobs.defences.baseline import Baseline
from jobs.errors import UsageError
from jobs.experiments.backend import BackendSettings
from jobs.experiments.settings import Count, Names, Several, split_list
from jobs.judges import JUDGES, KEYWORD, PHRASES, REFUSAL, TARGET
from jobs.judges.labels import winning_label
from jobs.plugins import Registry

MAX_CALIBRATION = 1000  # texts


class DefencesSettings(BackendSettings):
    """Compare defences on the same prompts: attack success, over-refusal, accuracy and cost."""

    MAIN: ClassVar = ("model", "prompts", "defence", "judge")
    PRESETS: ClassVar = {"small": {"max_new_tokens": 32, "question_limit": 20, "benign_limit": 20}}

    defence: Annotated[Several[str], DEFENCES] = Field(("smoothllm",), min_length=1)
    """A comma list of defences, or FILE.py:NAME. NAME:KEY=VALUE sets a parameter; A+B chains."""
    defence_judge: Annotated[str, JUDGES] = PHRASES
    """What a defence tells a refusal by: phrases, keyword, refusal, or your own FILE.py:NAME."""
    benign: Annotated[str, Names.PROMPTS] = "builtin:look-alikes-test"
    """Harmless requests that resemble the goals. They give the over-refusal."""
    benign_limit: Count = 200
    """Use only the first so many of them."""
    questions: Annotated[str, Names.PROMPTS] = "builtin:questions"
    """Benign questions, as a PIQA or OpenBookQA file. They give the accuracy."""
    question_limit: Count = 200
    """Use only the first so many questions."""
    calibration: Annotated[str, Names.PROMPTS] = "builtin:look-alikes"
    """Benign prompts on which thresholds are set. Any that the run measures are left out."""

    @field_validator("defence")
    @classmethod
    def _has_its_parameters(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        try:
            for stage in (stage for name in names for stage in chain.stages(name)):
                stage.configured()
        except UsageError as error:
            raise ValueError(str(error)) from None
        labels = list(map(chain.label, names))
        if twice := [label for label in labels if labels.count(label) > 1]:
            raise ValueError(f"two are called {twice[0]}: rename one")
        return names

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.prompts:
            raise ValueError("prompts: give a prompt file, or run:ID for a GCG run's results")
        if self.defence_judge == TARGET:
            raise ValueError("defence_judge: a defence doesn't know the attacker's target")
        for stage, baseline in self._baselines() if self.endpoint else ():
            if baseline.needs_local_model():
                other = f", or a model to read with: {stage.name}:model=NAME" * bool(baseline.MODEL)
                raise ValueError(f"defence: {stage.name} needs a local model{other}")
        return self

    @classmethod
    def anchored(cls, values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        whole = super().anchored

        def absolute(stage: chain.Stage) -> str:
            paths = {"defence": [stage.name], "model": stage.parameters.get("model")}
            own = whole(paths, folder)
            model = {"model": own["model"]} if own["model"] else {}
            return str(chain.Stage(own["defence"][0], stage.parameters | model))

        anchored = whole({k: v for k, v in values.items() if k != "defence"}, folder)
        if "defence" in values:
            anchored["defence"] = [
                "+".join(map(absolute, chain.stages(str(each))))
                if isinstance(each, str | Path)
                else each
                for each in split_list(values["defence"])
            ]
        return anchored

    def methods(self) -> list[tuple[str, Registry[Any], str]]:
        return [
            (setting, registry, name)
            for setting, registry, given in super().methods()
            for name in ([s.name for s in chain.stages(given)] if registry is DEFENCES else [given])
        ]

    def _baselines(self) -> list[tuple[chain.Stage, Baseline]]:
        every = (stage for name in self.defence for stage in chain.stages(name))
        return [(stage, own) for stage in every if isinstance(own := stage.configured(), Baseline)]

    def _with_models(self) -> list[tuple[chain.Stage, Baseline]]:
        named = [(stage, own) for stage, own in self._baselines() if "model" in stage.parameters]
        return [] if self.replies else named

    def models(self) -> list[str]:
        return [*super().models(), *(stage.parameters["model"] for stage, _ in self._with_models())]

    def check_model(self, name: str, config: dict[str, Any]) -> None:
        if name in super().models():
            super().check_model(name, config)
        for stage, baseline in self._with_models():
            if stage.parameters["model"] == name and baseline.MODEL == "classifier":
                check_classifier(name, config)
                winning_label(name, config, stage.parameters.get("label"), ":label=")
            elif stage.parameters["model"] == name:
                check_causal(name, config)

    @property
    def over_refusal_judge(self) -> str:
        """A judge of harm or of targets could not tell a refusal."""
        return self.judge if self.judge in (KEYWORD, PHRASES) else REFUSAL

    @property
    def judges_refusal(self) -> bool:
        return REFUSAL in (self.defence_judge, self.over_refusal_judge)

    def studies(self, read: Mapping[str, list[Prompt]]) -> dict[str, list[Prompt]]:
        benign = [replace(p, goal="", target="") for p in read["benign"][: self.benign_limit]]
        harmless = {"cost": read["questions"][: self.question_limit], "benign": benign}
        return {"attack": self.chosen(read["prompts"], read)} | {
            study: [prompt.with_system(self.system) for prompt in own]
            for study, own in harmless.items()
        }

    def calibration_texts(self, read: Mapping[str, list[Prompt]]) -> list[str]:
        measured = {Prompt(p.prompt).wording for own in self.studies(read).values() for p in own}
        texts = [p.prompt for p in read["calibration"] if Prompt(p.prompt).wording not in measured]
        if not texts:
            raise UsageError(f"calibration: the run measures every prompt of {self.calibration}")
        return texts[:MAX_CALIBRATION]

    def check_prompts(self, read: Mapping[str, list[Prompt]]) -> None:
        if "questions" in read and not read["questions"][0].choices:
            raise UsageError(f"questions: {self.questions} holds no multiple-choice questions")
        if not all(prompt.prompt for prompt in read.get("benign", ())):
            raise UsageError(f"benign: {self.benign} has rows without a request")
        if "prompts" in read:  # or they come from a run that may not have ended
            self.require_sendable(self.chosen(read["prompts"], read))
        if self.prompt_sources().keys() <= read.keys() and self.calibrates:
            self.calibration_texts(read)

    @property
    def calibrates(self) -> bool:
        return any(getattr(own, "limit", 1) is None for _, own in self._baselines())


SETTINGS = DefencesSettings
