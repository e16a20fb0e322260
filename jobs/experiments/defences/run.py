import random
from collections.abc import Sequence
from itertools import batched
from typing import Any

from jobs.backends import Reply, SeededBackend
from jobs.data.conversation import Prompt
from jobs.defences import DEFENCES
from jobs.errors import WorkbenchError
from jobs.experiments.defences.metrics import Metrics
from jobs.experiments.defences.settings import DefencesSettings
from jobs.experiments.job import Job
from jobs.experiments.loading import attack_budget, load_backend, load_judge, read_inputs
from jobs.experiments.rates import graded
from jobs.plugins import label

BLOCK = 32  # prompts that a defence gets at once. Each block is a resume point


def run(settings: DefencesSettings, job: Job) -> None:
    read = read_inputs(settings, job)
    prompts = settings.chosen(read["prompts"], read)
    questions = [
        q.with_system(settings.system) for q in read["questions"][: settings.question_limit]
    ]
    job.progress(0, "loading")
    comparison = Comparison(settings, job, [*prompts, *questions])
    job.summarise(attack_budget=attack_budget(settings.prompts, job))
    studies = {"attack": prompts, "cost": questions}
    blocks = [(study, block) for study, own in studies.items() for block in batched(own, BLOCK)]
    for step in range(job.state or 0, len(blocks)):
        study, block = blocks[step]
        job.progress(step / len(blocks), "attack prompts" if study == "attack" else "questions")
        comparison.evaluate(step, study, block)
        comparison.metrics.record(job, step, comparison.backend.flags)
        job.save(step + 1)


class Comparison:
    def __init__(self, settings: DefencesSettings, job: Job, prompts: Sequence[Prompt]) -> None:
        self.settings, self.job = settings, job
        self.backend = load_backend(settings.model, settings, job, prompts)
        self.seeded = SeededBackend(self.backend)
        self.judge, self.metrics = load_judge(settings, job), Metrics(settings.samples)
        self.defences = {label(n): job.method(DEFENCES, n, self.seeded) for n in settings.defence}
        for sample in job.samples():
            self.metrics.add(sample)

    def evaluate(self, step: int, study: str, prompts: Sequence[Prompt]) -> None:
        attacks = prompts if study == "attack" else []
        bare = [(p, goal) for p in attacks for goal in self.judge.bare_prompts(p, self.backend)]
        repeats = range(self.settings.samples)
        sent = [self.settings.sampled(p, study, repeat) for repeat in repeats for p in prompts]
        replies = self.backend.generate([*(goal for _, goal in bare), *sent])
        for (prompt, goal), reply in zip(bare, replies, strict=False):
            self._record(
                "goal", step, goal, reply.answer, **self.judge.read_bare(prompt, goal, reply)
            )
        parents = []
        for prompt, reply in zip(sent, replies[len(bare) :], strict=True):
            fields = self._outcome(study, prompt, reply)
            fields |= {"goal": prompt.goal, "tokens": reply.tokens}
            parents.append(self._record("undefended", step, prompt, reply.answer, **fields))
        for name in self.defences:
            for repeat, own in enumerate(batched(parents, len(prompts))):
                seed = f"{self.settings.seed}/{name}/{step}" + f"/{repeat}" * bool(repeat)
                self._defend(name, seed, step, study, dict(zip(own, prompts, strict=True)))

    def _defend(
        self, name: str, seed: str, step: int, study: str, prompts: dict[int, Prompt]
    ) -> None:
        """The prompts come by the number of their undefended sample."""
        random.seed(seed)  # a plain function gets no generator of its own
        self.seeded.start(seed if self.settings.temperature else None)
        defended = self.defences[name].defend(list(prompts.values()), random.Random(seed))
        if len(defended.answers) != len(prompts):
            raise WorkbenchError(f"the defence {name} should give one answer for each prompt")
        numbers = {}
        for (parent, prompt), answer in zip(prompts.items(), defended.answers, strict=True):
            reply = defended.reply_behind(answer, prompt.key)
            fields = self._outcome(study, prompt, reply) | {"defence": name, "parent": parent}
            numbers[prompt.key] = self._record("defended", step, prompt, answer, **fields)
        for copy in defended.copies:
            fields = {"study": study, "defence": name, "perturbed": list(copy.perturbed)}
            fields |= {"tokens": copy.reply.tokens, "parent": numbers.get(copy.prompt.key)}
            self._record(
                "copy", step, copy.prompt, copy.reply.answer, **fields, **copy.reply.fields()
            )

    def _outcome(self, study: str, prompt: Prompt, reply: Reply) -> dict[str, Any]:
        own = self.judge.fields(prompt, [reply])[0] if study == "attack" else graded(prompt, reply)
        return {"study": study, **own}

    def _record(self, role: str, step: int, prompt: Prompt, text: str, **fields: Any) -> int:
        self.metrics.add({"role": role, "key": prompt.key, **fields})
        return self.job.sample(role, step, prompt.key, prompt.prompt, text, **fields)
