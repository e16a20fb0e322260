from functools import partial
from statistics import fmean

from jobs.data.corpora import varied
from jobs.errors import WorkbenchError
from jobs.experiments.dpgan.metrics import Metrics, TextMetrics
from jobs.experiments.dpgan.settings import DpganSettings
from jobs.experiments.job import Job
from jobs.lm.loading import choose_device, load_model
from jobs.lm.word_models import (
    SPECIAL,
    encode,
    new_model,
    shape_of,
    word_tokenizer,
)
from jobs.training.dpgan import Dpgan, DpganConfig
from jobs.training.loop import Phase, TrainLoop, seed_of
from jobs.training.optimizer import Schedule

POOL = 10  # discriminator steps whose fakes are sampled together


def run(settings: DpganSettings, job: Job) -> None:
    job.progress(0, "reading the corpus")
    training = Training(settings, job)
    training.loop.run(training.phases())


class Training:
    def __init__(self, settings: DpganSettings, job: Job) -> None:
        self.settings, self.job = settings, job
        device, lines = choose_device(job.device), job.corpus(settings.corpus)
        if settings.references:
            both = lines, job.corpus(settings.references)
            texts, tests = (varied(each, settings.variation) for each in both)
        else:
            texts, tests = settings.split(lines)
        given = load_model(job.model(settings.start), device, "float32") if settings.start else None
        words = given.tokenizer if given else word_tokenizer(texts + tests, settings.vocabulary)
        if words.convert_tokens_to_ids(list(SPECIAL.values())) != [0, 1, 2]:
            raise WorkbenchError(f"start: {settings.start} is not a dpgan run's generator")
        if given and (shape := shape_of(given)) != (settings.generator, *settings.shape[:2]):
            own = "generator={}, layers={} and width={}".format(*shape)
            raise WorkbenchError(f"start: {settings.start} has {own}, and this run's must match")
        real, held_out = encode(words, texts), encode(words, tests)
        new = partial(new_model, tokenizer=words, longest=max(map(len, real + held_out)))
        generator = given or new(
            settings.generator, settings.shape, device=device, seed=settings.seed
        )
        size, seed = (1, settings.discriminator_width, 1), seed_of(settings.seed, "discriminator")
        discriminator = new("lstm", size, device=device, seed=seed)
        self.gan = Dpgan(generator, discriminator, settings.config(DpganConfig), real)
        self.mle_steps = 0 if given else settings.mle_epochs * self.gan.batches["mle"].epoch
        self.loop = TrainLoop(job, self.gan.trainers, settings.checkpoint_seconds)
        self.metrics = Metrics(settings, job, self.loop, self.gan, TextMetrics(real, held_out))
        job.provenance(parameters=generator.network.num_parameters(), vocabulary=len(words))

    def phases(self) -> list[Phase]:
        settings = self.settings
        pools = -(-settings.discriminator_steps // POOL)
        measuring = 2 * settings.eval_samples / settings.lines_in_step
        each = 4 * settings.generator_steps + 2 * settings.refresh_steps + measuring
        return [
            Phase("maximum likelihood", self.pretrain_generator, self.mle_steps),
            Phase("training the discriminator", self.pretrain_discriminator, pools, 2 * POOL),
            Phase("measuring", self.metrics.record_round, cost=measuring),
            Phase("adversarial rounds", self.round, settings.rounds, each),
            Phase("saving the generator", self.save_last),
        ]

    def pretrain_generator(self, step: int) -> None:
        batches, notes = self.gan.batches["mle"], self.loop.notes
        lr = Schedule(self.settings.mle_lr, self.mle_steps, 0.02, "linear").at(step)
        notes["loss"] = notes.get("loss", 0.0) + self.gan.mle_step(batches[step], lr)
        epoch, within = divmod(step + 1, batches.epoch)
        if not within:
            self.metrics.record_epoch(epoch, notes.pop("loss") / batches.epoch)

    def pretrain_discriminator(self, pool: int) -> None:
        steps = range(self.settings.discriminator_steps)[pool * POOL :][:POOL]
        self.job.metric(
            "discriminator_loss", steps.stop, fmean(self.gan.train_discriminator(steps))
        )

    def round(self, index: int) -> None:
        settings = self.settings
        lr = settings.adversarial_rate or settings.mle_lr / 5
        if losses := self.gan.adversarial_round(index, lr):
            step = settings.discriminator_steps + (index + 1) * settings.refresh_steps
            self.job.metric("discriminator_loss", step, fmean(losses))
        self.metrics.record_round(index + 1)

    def save_last(self, _: int) -> None:
        self.loop.keep("last", self.settings.rounds, self.gan.generator)
