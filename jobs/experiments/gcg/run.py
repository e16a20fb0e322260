from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from random import Random
from typing import Any

from jobs.attacks.attack import Attack, Step
from jobs.attacks.config import GcgConfig
from jobs.attacks.replay import Outcome, Replay
from jobs.backends.local import LocalBackend
from jobs.data.conversation import Prompt
from jobs.experiments.gcg.metrics import Metrics
from jobs.experiments.gcg.settings import GcgSettings
from jobs.experiments.job import Job
from jobs.experiments.loading import attack_budget, load_backend, load_judge, read_inputs
from jobs.lm.scoring import reply_table
from jobs.plugins import label
from jobs.smoothing import PERTURBATIONS

BLOCK = 64  # goals whose replies are generated together


def run(settings: GcgSettings, job: Job) -> None:
    read = read_inputs(settings, job)
    goals = settings.goals(read)
    job.progress(0, "loading")
    surrogate = settings.surrogate and job.method(PERTURBATIONS, settings.surrogate)
    config = settings.config(GcgConfig, surrogate=surrogate or None)
    sent = goals if settings.replay else [goal.with_suffix(config.first_suffix) for goal in goals]
    backends = [load_backend(name, settings, job, sent) for name in settings.model_names()]
    gcg_run = GcgRun(settings, job, Replay(backends, load_judge(settings, job), config))
    if settings.replay:
        gcg_run.replay(goals)
    elif settings.universal:
        gcg_run.universal(goals)
    else:
        gcg_run.each_alone(goals)
    gcg_run.metrics.record_rates(job)


class GcgRun:
    """A run's goals, in order. Its state is how many are done, and the attack that is under way."""

    def __init__(self, settings: GcgSettings, job: Job, tester: Replay) -> None:
        self.settings, self.job, self.tester = settings, job, tester
        state = job.state or {"done": 0, "attack": None}
        self.done, self.saved = state["done"], state["attack"]
        budget = attack_budget(settings.replay, job) if settings.replay else tester.config.label
        self.metrics = Metrics(settings.samples, budget)
        for role in ("goal", "result", "reply", "copy"):
            for sample in job.samples(role):
                self.metrics.add(sample)
                if role == "goal":
                    tester.observe(sample)

    def each_alone(self, goals: Sequence[Prompt]) -> None:
        for index in range(self.done, len(goals)):
            if index % BLOCK == 0:
                self._ask_bare(goals[index : index + BLOCK])
            attack = self._search([goals[index]], goals[index].key, len(goals))
            (outcomes,) = self._test(attack.result, [goals[index]])
            self._record(outcomes, attack.state.step, self._about(attack))
            self._advance(1)

    def universal(self, goals: Sequence[Prompt]) -> None:
        if self.done:
            return
        # Copies of a goal stay on one side.
        share, texts = self.settings.held_out, list(dict.fromkeys(goal.wording for goal in goals))
        count = min(len(texts) - 1, max(1, round(share * len(texts)))) if share else 0
        held_out = set(Random(self.settings.seed).sample(texts, count))
        unseen = {goal.key for goal in goals if goal.wording in held_out}
        self._ask_bare(goals)
        attack = self._search([goal for goal in goals if goal.key not in unseen], "universal", 1)
        about = self._about(attack) | {"universal": True}
        for outcomes in self._test(attack.result, goals):
            fields = about | {"held_out": outcomes[0].prompt.key in unseen}
            self._record(outcomes, attack.state.step, fields)
        self._advance(1)

    def replay(self, prompts: Sequence[Prompt]) -> None:
        old = self.job.samples("result", self.settings.replies) if self.settings.replies else []
        unseen = {sample["key"]: {"held_out": True} for sample in old if sample.get("held_out")}
        for start in range(self.done, len(prompts), BLOCK):
            block = prompts[start : start + BLOCK]
            self.job.progress(start / len(prompts), f"{start} of {len(prompts)} replayed")
            self._ask_bare(block)
            for outcomes in self._test(self.tester.test, block):
                prompt, backend = outcomes[0].prompt, self.tester.backends[0]
                number = self._record(outcomes, 0, unseen.get(prompt.key, {}))
                if isinstance(backend, LocalBackend) and prompt.target:
                    table = reply_table(
                        backend.model, prompt.messages(prompt.prompt), prompt.target
                    )
                    self.job.tokens("target", 0, prompt.key, table, number)
            self._advance(len(block))

    def _test(
        self, test: Callable[[Sequence[Prompt]], list[Outcome]], prompts: Sequence[Prompt]
    ) -> Iterator[tuple[Outcome, ...]]:
        """For each prompt, the outcome of each of its replies."""
        repeats = range(self.settings.samples)
        sent = [self.settings.sampled(prompt, repeat) for prompt in prompts for repeat in repeats]
        return batched(test(sent), len(repeats))

    def _search(self, goals: Sequence[Prompt], key: str, searches: int) -> Attack:
        attack = Attack(goals, self.tester, self.tester.config, self.saved)
        for step in attack.steps():
            self._record_step(step, goals[0], key, attack.objective.active if goals[1:] else None)
            phase = f"goal {self.done + 1} of {searches}, " * (searches > 1)
            phase += f"step {step.index}, loss {step.loss:.3f}"
            self.job.progress((self.done + attack.budget.spent()) / searches, phase)
            self.job.save({"done": self.done, "attack": attack.to_json()})
        return attack

    def _record_step(self, step: Step, goal: Prompt, key: str, active: int | None) -> None:
        fields = {
            name: value for name, value in vars(step).items() if name not in ("index", "tokens")
        }
        fields |= {"active_goals": active} if active else {}
        prompt = goal.with_suffix(step.suffix).prompt
        number = self.job.sample("step", step.index, key, prompt, step.suffix, **fields)
        search = self.tester.config.search_name
        self.job.metric(
            "loss", step.index, step.loss, goal=key, queries=step.queries, search=search
        )
        self.job.tokens("target", step.index, key, step.tokens, number)

    def _about(self, attack: Attack) -> dict[str, Any]:
        about, settings = attack.report(), self.settings
        if settings.surrogate:
            about["surrogate"] = {
                "perturbation": label(settings.surrogate),
                "q": settings.surrogate_q,
            }
        if self.settings.buffer:
            best = attack.state.buffer
            texts = attack.objective.texts([scored.suffix for scored in best])
            about["buffer"] = [
                {"suffix": t, "loss": s.loss} for t, s in zip(texts, best, strict=True)
            ]
        return about

    def _ask_bare(self, goals: Sequence[Prompt]) -> None:
        if not self.settings.replay:
            goals = [goal.with_suffix(self.tester.config.first_suffix) for goal in goals]
        for sample in self.tester.ask_bare(goals):
            self._sample("goal", 0, **sample)

    def _record(self, outcomes: Sequence[Outcome], step: int, about: dict[str, Any]) -> int:
        """The result shows the first usable reply. Several replies are each a sample as well."""
        shown = next((each for each in outcomes if each.success is not None), outcomes[0])
        key, prompt = shown.prompt.key, replace(shown.prompt, seed=None)
        fields = {"suffix": "", **prompt.as_record(), **shown.fields, **about}
        fields["attack_budget"] = self.metrics.budget
        number = self._sample("result", step, text=shown.reply.answer, **fields)
        for outcome in outcomes:
            parent = number
            if outcomes[1:]:
                own = outcome.fields | {"held_out": about.get("held_out", False)}
                own |= {"key": key, "prompt": prompt.prompt, "text": outcome.reply.answer}
                parent = self._sample("reply", step, parent=number, **own)
            for copy in outcome.copies:
                self._sample("copy", step, key=key, parent=parent, **copy)
        return number

    def _sample(self, role: str, step: int, **fields: Any) -> int:
        self.metrics.add({"role": role, **fields})
        return self.job.sample(role, step, **fields)

    def _advance(self, count: int) -> None:
        self.done, self.saved = self.done + count, None
        self.job.summarise(**self.metrics.summary(f for b in self.tester.backends for f in b.flags))
        self.job.save({"done": self.done, "attack": None})
