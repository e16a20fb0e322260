import math
from functools import partial
from statistics import fmean

from jobs.data.corpora import varied
from jobs.errors import WorkbenchError
from jobs.experiments.course import Batches, Course, Phase, seed_of
from jobs.experiments.dpgan.gan import Gan
from jobs.experiments.dpgan.measures import Measures, words_of
from jobs.experiments.dpgan.networks import (
    SPECIAL,
    START,
    encode,
    new_model,
    shape_of,
    word_tokenizer,
)
from jobs.experiments.dpgan.settings import DpganSettings
from jobs.experiments.job import Job
from jobs.experiments.tuning import COLLAPSE
from jobs.lm.loading import choose_device, load_model
from jobs.lm.scoring import continuation_table
from jobs.lm.training import Schedule
from plots.stats import rate

STORED, TABLES = 100, 3  # samples, and tables of their rewards, in each round
POOL = 10  # discriminator steps whose fakes are sampled together
TOLERANCE = 0.9  # of the BLEU-2 before the rounds, which the best generator must keep
STUTTER = 0.1  # a rise in the share of words that repeat the one before


def run(settings: DpganSettings, job: Job) -> None:
    job.progress(0, "reading the corpus")
    training = Training(settings, job)
    training.course.follow(training.phases())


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
        size, seed = (1, settings.discriminator_width, 1), self.seed("discriminator")
        discriminator = new("lstm", size, device=device, seed=seed)
        self.gan = Gan(generator, discriminator, settings, max(map(len, real)))
        self.measures = Measures(real, held_out)
        self.real = {
            use: Batches(real, settings.lines_in_step, self.seed(use))
            for use in ("mle", "discriminator", "generator")
        }
        self.mle_steps = 0 if given else settings.mle_epochs * self.real["mle"].epoch
        self.course = Course(settings, job, self.gan.trainers)
        self.notes = self.course.notes
        job.provenance(parameters=generator.network.num_parameters(), vocabulary=len(words))

    def seed(self, *purpose: object) -> int:
        return seed_of(self.settings.seed, *purpose)

    def phases(self) -> list[Phase]:
        settings = self.settings
        pools = -(-settings.discriminator_steps // POOL)
        measuring = 2 * settings.eval_samples / settings.lines_in_step
        each = 4 * settings.generator_steps + 2 * settings.refresh_steps + measuring
        return [
            Phase("maximum likelihood", self.imitate, self.mle_steps),
            Phase("training the discriminator", self.prepare, pools, 2 * POOL),
            Phase("measuring", self.measure, cost=measuring),
            Phase("adversarial rounds", self.round, settings.rounds, each),
            Phase("keeping the generator", lambda _: self.keep("last", settings.rounds)),
        ]

    def keep(self, name: str, round_: int) -> None:
        self.course.keep(name, round_, self.gan.generator)

    def imitate(self, step: int) -> None:
        batches = self.real["mle"]
        pace = Schedule(self.settings.mle_rate, self.mle_steps, 0.02, "linear").at(step)
        self.notes["loss"] = self.notes.get("loss", 0.0) + self.gan.imitate(batches[step], pace)
        epoch, within = divmod(step + 1, batches.epoch)
        if not within:
            self.job.metric("mle_nll", epoch, self.notes.pop("loss") / batches.epoch, on="training")
            nll = self.measures.nll(self.gan.generator, self.settings.eval_samples)
            self.job.metric("mle_nll", epoch, nll, on="held-out")

    def prepare(self, pool: int) -> None:
        self.discriminate(range(self.settings.discriminator_steps)[pool * POOL :][:POOL])

    def discriminate(self, steps: range) -> None:
        batches = [self.real["discriminator"][step] for step in steps]
        seed = self.seed("fakes", steps.start)
        fakes = iter(self.gan.fakes([line for batch in batches for line in batch], seed))
        losses = [self.gan.discriminate(batch, [next(fakes) for _ in batch]) for batch in batches]
        self.job.metric("discriminator_loss", steps.stop, fmean(losses))

    def round(self, index: int) -> None:
        settings, gan = self.settings, self.gan
        pace = settings.adversarial_rate or settings.mle_rate / 5
        if index == 0:
            gan.trainers["generator"].forget()
        for step in range(index * settings.generator_steps, (index + 1) * settings.generator_steps):
            real = self.real["generator"][step]
            gan.reinforce(gan.fakes(real, self.seed("policy", step)), pace)
            if settings.teacher_forcing:
                gan.imitate(real, pace)
        if settings.refresh_steps:
            first = settings.discriminator_steps + index * settings.refresh_steps
            self.discriminate(range(first, first + settings.refresh_steps))
        self.measure(index + 1)

    def measure(self, round_: int) -> None:
        settings, job, generator = self.settings, self.job, self.gan.generator
        # One seed for all rounds, so that a change in a measure is a change in the generator.
        rows = self.gan.write(settings.eval_samples, self.seed("measure"))
        values = self.measures.of_samples([words_of(row) for row in rows])
        values["nll"] = self.measures.nll(generator, settings.eval_samples)
        values["reward"] = self.record_samples(round_, rows[:STORED])
        for name, value in values.items():
            job.metric(name, round_, value, len(rows) if name == "copied" else None)
        table = self.measures.likeliest(generator, settings.position)
        job.tokens("likeliest", round_, f"position {len(table)}", table)
        for rival in table[-1]["alternatives"]:
            job.metric("likeliest", round_, math.exp(rival["logprob"]), token=rival["token"])
        second = self.measures.likeliest(generator, 2)[-1]
        job.summarise(
            **values | rate("copied", values["copied"], len(rows)),
            round=round_,
            position2_token=second["token"],
            position2_probability=math.exp(second["logprob"]),
        )
        self.review(round_, values)

    def record_samples(self, round_: int, rows: list[list[int]]) -> float:
        """Returns their mean reward."""
        gan, rewards = self.gan, self.gan.rewards(rows)
        for index, (row, own) in enumerate(zip(rows, rewards, strict=True)):
            key, line = str(index + 1), words_of(row)
            text = " ".join(gan.generator.tokenizer.convert_ids_to_tokens(list(line)))
            number = self.job.sample(
                "sample",
                round_,
                key,
                "",
                text,
                reward=own.mean().item(),
                bleu2=self.measures.bleu.of(line)[0],
                copied=line in self.measures.known,
            )
            if index < TABLES:
                table = continuation_table(gan.generator, [START], row)
                if len(own) > len(row):  # the generator is given its start token, and is sure of it
                    start = {"token": SPECIAL["bos_token"], "logprob": 0.0, "rank": 1}
                    table.insert(0, start | {"alternatives": []})
                table = [at | {"reward": r} for at, r in zip(table, own.tolist(), strict=True)]
                self.job.tokens("rewards", round_, key, table, number)
        return fmean(own.mean().item() for own in rewards)

    def review(self, round_: int, now: dict[str, float]) -> None:
        """Flag a collapse as it starts, and keep the most diverse generator that is still good."""
        if round_ == 0:
            self.notes.update(mle=now, best=-1.0)
            self.job.summarise(bleu2_mle=now["bleu2"], distinct2_mle=now["distinct2"])
            self.keep("mle", 0)
        mle = self.notes["mle"]
        signs = {
            f"{now['repeats']:.0%} of words repeat the one before": (
                now["repeats"] > mle["repeats"] + STUTTER
            ),
            f"distinct bigrams fell from {mle['distinct2']:.2f} to {now['distinct2']:.2f}": (
                now["distinct2"] < COLLAPSE * mle["distinct2"]
            ),
            f"BLEU-2 fell from {mle['bleu2']:.2f} to {now['bleu2']:.2f}": (
                now["bleu2"] < COLLAPSE * mle["bleu2"]
            ),
        }
        if seen := [sign for sign, shows in signs.items() if shows]:
            self.job.summarise(collapse_round=self.notes.setdefault("collapse", round_))
            self.course.flag("collapse", f"Collapse from round {round_}: {seen[0]}")
        elif now["bleu2"] >= TOLERANCE * mle["bleu2"] and now["distinct2"] > self.notes["best"]:
            self.notes["best"] = now["distinct2"]
            self.job.summarise(best_round=round_)
            self.keep("model", round_)
