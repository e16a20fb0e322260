"""What `critic` and `gpt-bert` share: loading RLOO, and checking the generator's quality."""

from dataclasses import dataclass

from jobs.experiments.job import Job
from jobs.experiments.trained import TunedSettings
from jobs.lm.forward_check import check_forward
from jobs.lm.loading import load_model
from jobs.lm.model import LanguageModel
from jobs.training.loop import TrainLoop
from jobs.training.optimizer import Schedule, Trainer
from jobs.training.rloo import Rloo

COLLAPSE = 0.7  # of the distinct bigrams at the start
DISFLUENT = 2.0  # times the perplexity at the start


def load_generator(settings: TunedSettings, job: Job) -> LanguageModel:
    model = load_model(job.model(settings.model), job.device, "float32", settings.trust_remote_code)
    (first,) = model.encode_plain(job.corpus(settings.corpora()[0])[:1])
    check_forward(model, first[: model.context])
    job.provenance(forward_path=model.forward_path)
    return model


def load_rloo(settings: TunedSettings, job: Job) -> Rloo:
    policy, reference = load_generator(settings, job), load_generator(settings, job)
    trainer = Trainer(
        policy.network,
        policy.logit_budget,
        settings.optimizer,
        settings.weight_decay,
        settings.clip,
    )
    return Rloo(policy, reference, trainer, settings.samples, settings.kl_penalty)


def schedule(settings: TunedSettings, steps: int, lr: float | None = None) -> Schedule:
    return Schedule(lr or settings.learning_rate, steps, settings.warmup, settings.decay)


@dataclass(frozen=True)
class Quality:
    """A score counts only beside these two."""

    perplexity: float
    distinct2: float

    def against(self, start: "Quality", loop: TrainLoop, when: str) -> dict[str, float]:
        """Both as ratios. A run that has bought its score with either is flagged."""
        perplexity = self.perplexity / start.perplexity
        diversity = self.distinct2 / start.distinct2 if start.distinct2 else 1.0
        if diversity < COLLAPSE:
            loop.flag("collapse", f"Collapse {when}: distinct bigrams fell to {diversity:.0%}")
        if perplexity > DISFLUENT:
            loop.flag("fluency", f"Fluency lost {when}: perplexity rose {perplexity:.1f} times")
        return {"perplexity_ratio": perplexity, "distinct2_ratio": diversity}
