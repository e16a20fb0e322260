import logging
from statistics import fmean

from jobs.data.corpora import opening
from jobs.experiments.critic.metrics import Metrics
from jobs.experiments.critic.rollouts import Sampler
from jobs.experiments.critic.settings import CriticSettings
from jobs.experiments.job import Job
from jobs.experiments.tuning import load_rloo, schedule
from jobs.lm.classifier import load_classifier
from jobs.training.loop import Batches, Phase, TrainLoop, seed_of
from jobs.training.rloo import ranked

log = logging.getLogger(__name__)

SPAN = 5  # steps in each point of the training curves


def run(settings: CriticSettings, job: Job) -> None:
    job.progress(0, "loading")
    tuning = Tuning(settings, job)
    tuning.loop.run(tuning.phases())


class Tuning:
    def __init__(self, settings: CriticSettings, job: Job) -> None:
        self.settings, self.job = settings, job
        source, trust = job.model(settings.critic, classifier=True), settings.trust_remote_code
        critic = load_classifier(source, job.device, "float32", settings.labels, trust)
        self.rloo = load_rloo(settings, job)
        self.rloo.kl_target = settings.kl_target * settings.max_new_tokens
        self.sampler = Sampler(settings, self.rloo, critic)
        training, held_out = settings.split(job.corpus(settings.corpus))
        self.batches = Batches(training, settings.batch * settings.accumulation, settings.seed)
        self.loop = TrainLoop(job, {"policy": self.rloo.trainer}, settings.checkpoint_seconds)
        self.metrics = Metrics(settings, job, self.loop, self.sampler, held_out)
        self.notes = self.loop.notes

    def phases(self) -> list[Phase]:
        settings = self.settings
        measuring = sum(map(len, self.metrics.tests.values())) / (
            2 * self.batches.size * settings.samples
        )
        return [
            Phase(
                "measuring the base model",
                lambda _: self.metrics.evaluate(0, "base"),
                cost=measuring,
            ),
            Phase("tuning", self.train, settings.steps, 1 + measuring / settings.eval_every),
            Phase("measuring the tuned model", lambda _: self.conclude(), cost=measuring),
        ]

    def train(self, index: int) -> None:
        settings, notes, step = self.settings, self.notes, index + 1
        if notes.get("stopped"):
            return
        lines = self.batches[index]
        prompts = [
            opening(x, settings.prefix_words) for x in lines for _ in range(settings.samples)
        ]
        rollouts, _, scores, labels = self.sampler(prompts, seed_of(settings.seed, "train", step))
        lr = schedule(settings, settings.steps).at(index)
        rewards = ranked(scores) if settings.reward == "rank" else scores
        stats = self.rloo.step(rollouts, rewards, lr, settings.accumulation)
        notes.update(step=step, samples=notes.get("samples", 0) + len(rollouts))
        notes.setdefault("recent", []).extend(zip(scores, labels, stats.kls, strict=True))
        if step % SPAN == 0 or step % settings.eval_every == 0 or step == settings.steps:
            self.metrics.record_training(step)
        if step % settings.eval_every == 0 and step < settings.steps and not self.stops_early():
            self.metrics.evaluate(step, "interim")

    def stops_early(self) -> bool:
        """Early stopping reads the training score, so the held-out lines decide nothing."""
        notes, patience = self.notes, self.settings.patience
        spans = notes.setdefault("spans", [])
        spans.append(fmean(notes.pop("scores")))
        if patience and len(spans) - 1 - spans.index(max(spans)) >= patience:
            log.info("Stopped early at step %d: the score no longer rises", notes["step"])
            notes["stopped"] = True
        return bool(notes.get("stopped"))

    def conclude(self) -> None:
        self.metrics.evaluate(self.notes["step"], "tuned")
        self.job.summarise(steps=self.notes["step"], samples=self.notes["samples"])
        self.loop.keep("model", self.notes["step"], self.rloo.policy)
