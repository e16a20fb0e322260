import copy
from dataclasses import replace
from functools import partial

from jobs.detectors.roc import PASS
from jobs.detectors.trained import Texts, detector_step, new_detector
from jobs.experiments.gpt_bert import generation
from jobs.experiments.gpt_bert.metrics import Metrics
from jobs.experiments.gpt_bert.settings import GptBertSettings
from jobs.experiments.job import Job
from jobs.experiments.tuning import load_rloo, schedule
from jobs.training.loop import Batches, Phase, TrainLoop, seed_of
from jobs.training.optimizer import Trainer, mle_step

BLOCK = 512  # lines whose fakes are sampled together


def run(settings: GptBertSettings, job: Job) -> None:
    job.progress(0, "loading")
    training = Training(settings, job)
    training.loop.run(training.phases())


class Pool(list[Texts]):
    """The pairs that the detector is being trained on."""

    def state_dict(self) -> list[Texts]:
        return list(self)

    def load_state_dict(self, state: list[Texts]) -> None:
        self[:] = state


class Training:
    def __init__(self, settings: GptBertSettings, job: Job) -> None:
        self.settings, self.job = settings, job
        self.training, self.tests = settings.cases({s: job.corpus(s) for s in settings.corpus})
        self.rloo = load_rloo(settings, job)
        self.generator = self.rloo.policy
        source, trust = job.model(settings.detector, classifier=True), settings.trust_remote_code
        self.detector = new_detector(source, job.device, self.seed("head"), trust)
        self.frozen = replace(self.detector, network=copy.deepcopy(self.detector.network))
        self.detector_trainer = Trainer(
            self.detector.network, self.detector.pass_budget, weight_decay=0.01
        )
        self.tuned_on = {
            "none": [],
            "partial": self.training[: max(1, round(settings.tune_share * len(self.training)))],
            "full": self.training + self.tests,
        }[settings.regime]
        self.tuning_rows = [
            [*ids, min(self.generator.stop_ids)]
            for ids in self.generator.encode_plain([case.line for case in self.tuned_on])
        ]
        self.generator.check_fits(max(map(len, self.tuning_rows), default=1))
        self.pool = Pool()
        parts = {
            "generator": self.rloo.trainer,
            "reference": self.rloo.reference.network,
            "detector": self.detector_trainer,
            "frozen": self.frozen.network,
            "pool": self.pool,
        }
        self.loop = TrainLoop(job, parts, settings.checkpoint_seconds)
        known = {case.cut(case.line) for case in self.training + self.tuned_on}
        models = self.rloo, self.detector, self.frozen
        self.metrics = Metrics(settings, job, self.loop, *models, self.tests, self.tuned_on, known)

    def seed(self, *purpose: object) -> int:
        return seed_of(self.settings.seed, *purpose)

    def phases(self) -> list[Phase]:
        """A step's cost is about the number of texts that pass through a network in it."""
        settings, size = self.settings, self.settings.detector_batch
        epochs = settings.tune_epochs or (4 if settings.regime == "full" else 1)
        steps = epochs * -(-len(self.tuning_rows) // size)
        phases = [
            Phase("fine-tuning the generator", partial(self.fine_tune, steps), steps, 5 * size)
        ]
        for round_ in range(settings.rounds + 1):
            name, lines, epochs = "", len(self.training), settings.detector_epochs
            if round_:
                name, epochs = f"round {round_} of {settings.rounds}: ", 1
                lines = max(1, round(settings.refresh_share * lines))
                work = partial(self.train_generator, round_)
                cost = 7 * settings.batch * settings.samples * settings.accumulation
                phases.append(Phase(f"{name}training the generator", work, settings.steps, cost))
            blocks, steps = -(-lines // BLOCK), epochs * -(-lines // size)
            generate = partial(self.make_fakes, round_, lines)
            train = partial(self.train_detector, round_, steps)
            measuring = (6 if round_ else 40) * len(self.tests)
            phases += [
                Phase(f"{name}making fakes", generate, blocks, 2 * lines / blocks),
                Phase(f"{name}training the detector", train, steps, 6 * size),
                Phase(f"{name}measuring", partial(self.evaluate, round_), cost=measuring),
            ]
        return phases

    def fine_tune(self, steps: int, step: int) -> None:
        settings, trainer = self.settings, self.rloo.trainer
        rows = Batches(self.tuning_rows, settings.detector_batch, self.seed("tune"))[step]
        lr = schedule(settings, steps, settings.tune_rate).at(step)
        self.job.metric("tuning_loss", step + 1, mle_step(self.generator, trainer, rows, lr))
        if step + 1 == steps:
            self.rloo.reference.network.load_state_dict(self.generator.network.state_dict())
            trainer.reset_optimizer()

    def make_fakes(self, round_: int, lines: int, block: int) -> None:
        if block == 0:
            self.pool.clear()
            self.detector_trainer.reset_optimizer()
        chosen = Batches(self.training, lines, self.seed("lines", round_))[0]
        own, seed = chosen[block * BLOCK :][:BLOCK], self.seed("fakes", round_, block)
        made = generation.pairs(self.generator, own, self.settings, seed)
        self.pool.extend((pair.real, pair.fake) for pair in generation.full_length(made))

    def train_detector(self, round_: int, steps: int, step: int) -> None:
        settings = self.settings
        pairs = Batches(self.pool, settings.detector_batch, self.seed("teach", round_))[step]
        lr = schedule(settings, steps, settings.detector_rate).at(step)
        detector_step(self.detector, self.detector_trainer, pairs, lr)

    def train_generator(self, round_: int, index: int) -> None:
        settings, step = self.settings, (round_ - 1) * self.settings.steps + index
        batch = Batches(self.training, settings.batch * settings.accumulation, self.seed("evade"))
        own = [case for case in batch[step] for _ in range(settings.samples)]
        pairs = generation.pairs(self.generator, own, settings, self.seed("evade", step))
        judged = zip(pairs, self.detector.scores([pair.fake for pair in pairs]), strict=True)
        scores = [0.0 if pair.short else score for pair, score in judged]
        lr = schedule(settings, settings.steps).at(index)
        self.rloo.step([pair.rollout for pair in pairs], scores, lr, settings.accumulation)
        self.job.metric("training_evasion", step + 1, sum(s >= PASS for s in scores) / len(scores))

    def evaluate(self, round_: int, _: int) -> None:
        self.metrics.evaluate(round_, self.pool)
