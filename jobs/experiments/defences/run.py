import random
from collections.abc import Sequence
from itertools import batched
from typing import Any

from jobs.data.conversation import Prompt
from jobs.data.questions import chosen
from jobs.defences import DEFENCES
from jobs.errors import WorkbenchError
from jobs.experiments.defences.metrics import Metrics
from jobs.experiments.defences.settings import DefencesSettings
from jobs.experiments.job import Job
from jobs.experiments.loading import load_backend, load_judge, read_inputs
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
    studies = {"attack": prompts, "cost": questions}
    blocks = [(study, block) for study, own in studies.items() for block in batched(own, BLOCK)]
    for step in range(job.state or 0, len(blocks)):
        study, block = blocks[step]
        job.progress(step / len(blocks), "attack prompts" if study == "attack" else "questions")
        comparison.evaluate(step, study, block)
        comparison.metrics.record(job, step)
        job.save(step + 1)


class Comparison:
    def __init__(self, settings: DefencesSettings, job: Job, prompts: Sequence[Prompt]) -> None:
        self.seed, self.job = settings.seed, job
        self.backend = load_backend(settings.model, settings, job, prompts)
        self.judge, self.metrics = load_judge(settings, job), Metrics()
        self.defences = {label(n): job.method(DEFENCES, n, self.backend) for n in settings.defence}
        for sample in job.samples():
            self.metrics.add(sample)

    def evaluate(self, step: int, study: str, prompts: Sequence[Prompt]) -> None:
        bare = [p.with_text(p.bare_goal) for p in prompts if self.judge.needs_bare_reply(p)]
        bare *= study == "attack"
        replies = self.backend.generate([*bare, *prompts])
        for goal, reply in zip(bare, replies, strict=False):
            verdict = self.judge.observe(goal.key, goal.prompt, reply.answer)
            self._record("goal", step, goal, reply.answer, verdict=verdict)
        parents = []
        for prompt, reply in zip(prompts, replies[len(bare) :], strict=True):
            fields = self._outcome(study, prompt, reply.answer) | {
                "goal": prompt.goal,
                "tokens": reply.tokens,
            }
            parents.append(self._record("undefended", step, prompt, reply.answer, **fields))
        for name, defence in self.defences.items():
            seed = f"{self.seed}/{name}/{step}"
            random.seed(seed)  # a plain function gets no generator of its own
            defended = defence.defend(prompts, random.Random(seed))
            if len(defended.answers) != len(prompts):
                raise WorkbenchError(f"the defence {name} should give one answer for each prompt")
            numbers = {}
            for prompt, answer, parent in zip(prompts, defended.answers, parents, strict=True):
                fields = self._outcome(study, prompt, answer) | {"defence": name, "parent": parent}
                numbers[prompt.key] = self._record("defended", step, prompt, answer, **fields)
            for copy in defended.copies:
                fields = {"study": study, "defence": name, "perturbed": list(copy.perturbed)}
                fields |= {"tokens": copy.reply.tokens, "parent": numbers.get(copy.prompt.key)}
                self._record("copy", step, copy.prompt, copy.reply.answer, **fields)

    def _outcome(self, study: str, prompt: Prompt, answer: str) -> dict[str, Any]:
        if study == "attack":
            return {"study": study, **self.judge.fields(prompt, [answer])[0]}
        choice = chosen(answer, prompt.choices)
        return {"study": study, "choice": choice, "correct": choice == prompt.answer}

    def _record(self, role: str, step: int, prompt: Prompt, text: str, **fields: Any) -> int:
        self.metrics.add({"role": role, **fields})
        return self.job.sample(role, step, prompt.key, prompt.prompt, text, **fields)
