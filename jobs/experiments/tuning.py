"""What `critic` and `gpt-bert` share: a generator that learns from scores, and a watch on it."""

from dataclasses import dataclass

from jobs.experiments.course import Course
from jobs.experiments.job import Job
from jobs.experiments.trained import TunedSettings
from jobs.lm.loading import load_model
from jobs.lm.model import LanguageModel
from jobs.lm.reinforcing import Reinforcer
from jobs.lm.training import Schedule, Trainer

COLLAPSE = 0.7  # of the distinct bigrams at the start
SALAD = 2.0  # times the perplexity at the start


def load_generator(settings: TunedSettings, job: Job) -> LanguageModel:
    return load_model(job.model(settings.model), job.device, "float32", settings.trust_remote_code)


def load_reinforcer(settings: TunedSettings, job: Job) -> Reinforcer:
    policy, reference = load_generator(settings, job), load_generator(settings, job)
    trainer = Trainer(
        policy.network,
        policy.logit_budget,
        settings.optimizer,
        settings.weight_decay,
        settings.clip,
    )
    return Reinforcer(policy, reference, trainer, settings.samples, settings.kl_penalty)


def schedule(settings: TunedSettings, steps: int, rate: float | None = None) -> Schedule:
    return Schedule(rate or settings.learning_rate, steps, settings.warmup, settings.decay)


@dataclass(frozen=True)
class Quality:
    """A score counts only beside these two."""

    perplexity: float
    distinct2: float

    def against(self, start: "Quality", course: Course, when: str) -> dict[str, float]:
        """Both as ratios. A run that has bought its score with either is flagged."""
        perplexity = self.perplexity / start.perplexity
        diversity = self.distinct2 / start.distinct2 if start.distinct2 else 1.0
        if diversity < COLLAPSE:
            course.flag("collapse", f"Collapse {when}: distinct bigrams fell to {diversity:.0%}")
        if perplexity > SALAD:
            course.flag("fluency", f"Fluency lost {when}: perplexity rose {perplexity:.1f} times")
        return {"perplexity_ratio": perplexity, "distinct2_ratio": diversity}
