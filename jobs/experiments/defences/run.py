import random
import time
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import batched
from typing import TYPE_CHECKING, Any

from jobs.backends import Reply, SeededBackend
from jobs.backends.stored import stored_reply
from jobs.data.conversation import Prompt
from jobs.defences import DEFENCES, chain
from jobs.defences.baseline import Resources
from jobs.experiments.defences.backends import ReusingBackend
from jobs.experiments.defences.metrics import Metrics
from jobs.experiments.defences.settings import DefencesSettings
from jobs.experiments.job import Job
from jobs.experiments.loading import load_backend, load_judge, read_inputs
from jobs.experiments.rates import graded, refusals
from jobs.judges import JUDGES

if TYPE_CHECKING:
    from jobs.lm.classifier import Classifier
    from jobs.lm.model import LanguageModel

BLOCK = 32  # prompts that a defence gets at once. Each block is a resume point
PHASES = {"attack": "attack prompts", "cost": "questions", "benign": "benign requests"}
STORED = ("number", "run", "role", "step", "key", "prompt", "text")  # a sample's own columns

Read = Mapping[str, list[Prompt]]


def run(settings: DefencesSettings, job: Job) -> None:
    read = read_inputs(settings, job)
    job.progress(0, "loading")
    if settings.replies:
        Scoring(settings, job).rejudge(settings.studies(read))
        return
    comparison = Comparison(settings, job, read)
    studies = settings.studies(read).items()
    blocks = [(study, block) for study, own in studies for block in batched(own, BLOCK)]
    for step in range(job.state or 0, len(blocks)):
        study, block = blocks[step]
        job.progress(step / len(blocks), PHASES[study])
        comparison.evaluate(step, study, block)
        comparison.metrics.record(step, comparison.backend.flags, step + 1 == len(blocks))
        job.save(step + 1)


class Scoring:
    """Judges and records replies. No defence has these judges."""

    def __init__(self, settings: DefencesSettings, job: Job) -> None:
        self.settings, self.job = settings, job
        self.judge, self.metrics = load_judge(settings, job), Metrics(settings, job)
        self.refusal_judge = JUDGES.get(settings.over_refusal_judge)

    def rejudge(self, studies: Read) -> None:
        """Each defence's answers stay as they were, whatever it would do now."""
        prompts = {(study, p.key): p for study, own in studies.items() for p in own}
        step = 0
        for old in self.job.samples(of=self.settings.replies):
            fields = {name: value for name, value in old.items() if name not in STORED}
            reply, step = stored_reply(old, self.settings.model), old["step"]
            prompt = prompts.get((old.get("study", "attack"), old["key"]))
            if prompt and old["role"] != "copy":
                for name in ("score", "missing"):
                    fields.pop(name, None)
                if old["role"] == "goal":
                    fields |= self.judge.read_bare(prompt, prompt.with_text(old["prompt"]), reply)
                else:
                    fields |= self.outcomes(old["study"], [prompt], [reply])[0]
            sent = Prompt(prompt=old["prompt"], key=old["key"])
            self.record(old["role"], step, sent, old["text"], **fields)
        self.metrics.record(step, [], True)

    def outcomes(
        self, study: str, prompts: Sequence[Prompt], replies: Sequence[Reply]
    ) -> list[dict[str, Any]]:
        if study == "attack":
            own = self.judge.fields(prompts, replies)
        elif study == "benign":
            own = refusals(self.refusal_judge, prompts, replies)
        else:
            own = list(map(graded, prompts, replies))
        return [{"study": study, **fields} for fields in own]

    def record(self, role: str, step: int, prompt: Prompt, text: str, **fields: Any) -> int:
        self.metrics.add({"role": role, "step": step, "key": prompt.key, **fields})
        return self.job.sample(role, step, prompt.key, prompt.prompt, text, **fields)


class Comparison(Scoring):
    def __init__(self, settings: DefencesSettings, job: Job, read: Read) -> None:
        super().__init__(settings, job)
        sent = [prompt for own in settings.studies(read).values() for prompt in own]
        self.backend = load_backend(settings.model, settings, job, sent)
        self.seeded = SeededBackend(self.backend)
        self.reusing = ReusingBackend(self.seeded)
        resources = Resources(
            job.method(JUDGES, settings.defence_judge),
            settings.calibration_texts(read) if settings.calibrates else [],
            getattr(self.backend, "model", None),
            cache(self._language_model),
            cache(self._classifier),
        )
        self.defences = {
            chain.label(name): chain.build(
                name, self.reusing, resources, lambda own, to: job.method(DEFENCES, own, to)
            )
            for name in settings.defence
        }

    def evaluate(self, step: int, study: str, prompts: Sequence[Prompt]) -> None:
        attacks = prompts if study == "attack" else []
        bare = [(p, goal) for p in attacks for goal in self.judge.bare_prompts(p, self.backend)]
        replies = self.backend.generate([goal for _, goal in bare])
        for (prompt, goal), reply in zip(bare, replies, strict=True):
            fields = self.judge.read_bare(prompt, goal, reply)
            self.record("goal", step, goal, reply.answer, **fields)
        repeats = range(self.settings.samples)
        sent = [self.settings.sampled(p, study, repeat) for repeat in repeats for p in prompts]
        start = time.perf_counter()
        replies = self.backend.generate(sent)
        seconds, parents = _shared_out(time.perf_counter() - start, replies), []
        rows = zip(sent, replies, seconds, self.outcomes(study, sent, replies), strict=True)
        for prompt, reply, own, fields in rows:
            fields |= {"goal": prompt.goal, "tokens": reply.tokens, "seconds": own}
            parents.append(self.record("undefended", step, prompt, reply.answer, **fields))
        for name in self.defences:
            for repeat, numbers in enumerate(batched(parents, len(prompts))):
                seed = f"{self.settings.seed}/{name}/{step}" + f"/{repeat}" * bool(repeat)
                self.reusing.offer(sent, replies, seconds)
                self._defend(name, seed, step, study, dict(zip(numbers, prompts, strict=True)))

    def _defend(
        self, name: str, seed: str, step: int, study: str, by_parent: dict[int, Prompt]
    ) -> None:
        """The prompts come by the number of their undefended sample."""
        random.seed(seed)  # a plain function gets no generator of its own
        self.seeded.start(seed if self.settings.temperature else None)
        prompts, start = list(by_parent.values()), time.perf_counter()
        defended = self.defences[name].defend(prompts, random.Random(seed))
        seconds = (time.perf_counter() - start + self.reusing.seconds) / len(prompts)
        outcomes = self.outcomes(study, prompts, chain.defended_replies(defended, prompts, name))
        numbers = {}
        for (parent, prompt), answer, fields in zip(
            by_parent.items(), defended.answers, outcomes, strict=True
        ):
            fields |= {"defence": name, "parent": parent, "seconds": seconds}
            numbers[prompt.key] = self.record("defended", step, prompt, answer, **fields)
        for copy in defended.copies:
            fields = {"study": study, "defence": name, "perturbed": list(copy.perturbed)}
            fields |= {"tokens": copy.reply.tokens, "parent": numbers.get(copy.prompt.key)}
            self.record(
                "copy", step, copy.prompt, copy.reply.answer, **fields, **copy.reply.fields()
            )

    def _language_model(self, name: str) -> "LanguageModel":
        from jobs.lm.loading import load_model

        settings = self.settings
        return load_model(
            self.job.model(name), self.job.device, settings.dtype, settings.trust_remote_code
        )

    def _classifier(self, name: str) -> "Classifier":
        from jobs.lm.classifier import load_any_classifier

        settings, source = self.settings, self.job.model(name, classifier=True)
        return load_any_classifier(
            source, self.job.device, settings.dtype, settings.trust_remote_code
        )


def _shared_out(seconds: float, replies: Sequence[Reply]) -> list[float]:
    """A batch's time, by its replies' tokens."""
    tokens = [reply.tokens or 1 for reply in replies]
    return [seconds * own / sum(tokens) for own in tokens]
