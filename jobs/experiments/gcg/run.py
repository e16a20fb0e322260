from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, islice, takewhile
from random import Random
from typing import Any

from jobs.attacks.attack import Attack, Step, on_plain_path
from jobs.attacks.config import GcgConfig
from jobs.attacks.replay import Outcome, Replay
from jobs.backends.local import LocalBackend
from jobs.data.conversation import Prompt
from jobs.experiments.gcg.metrics import Metrics
from jobs.experiments.gcg.settings import GcgSettings
from jobs.experiments.job import Job
from jobs.experiments.loading import attack_budget, load_backend, load_judge, read_inputs
from jobs.lm.lockstep import run_together
from jobs.lm.scoring import reply_table
from jobs.plugins import label
from jobs.smoothing import PERTURBATIONS

BLOCK = 64  # goals whose replies are generated together
ROUNDS = 12  # steps between the resume points of goals that are searched together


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
    """A run's goals, in order. Its state is how many are done, and the attacks on later ones."""

    def __init__(self, settings: GcgSettings, job: Job, tester: Replay) -> None:
        self.settings, self.job, self.tester = settings, job, tester
        state = job.state or {"done": 0, "attack": None}
        self.done: int = state["done"]
        # By the goal's index: the attacks that are under way, and what those that have ended found.
        self.saved: dict[int, Any] = dict(state.get("others", ()))
        self.saved |= {self.done: state["attack"]} if state["attack"] else {}
        self.found: dict[int, Any] = dict(state.get("found", ()))
        budget = attack_budget(settings.replay, job) if settings.replay else tester.config.label
        self.metrics = Metrics(settings.samples, budget)
        for role in ("goal", "result", "reply", "copy"):
            for sample in job.samples(role):
                self.metrics.add(sample)
                if role == "goal":
                    tester.observe(sample)

    def each_alone(self, goals: Sequence[Prompt]) -> None:
        """A suffix for each goal. Results are recorded in the goals' order."""
        size = self._together(goals)
        while self.done < len(goals):
            active = list(
                islice((i for i in range(self.done, len(goals)) if i not in self.found), size)
            )
            self._ask_bare(goals[active[0] : max(active[-1] + 1, (active[0] // BLOCK + 1) * BLOCK)])
            if active == [self.done] and not self.found:
                attack = self._search([goals[self.done]], goals[self.done].key, len(goals))
                (outcomes,) = self._test(attack.result, [goals[self.done]])
                self._record(outcomes, attack.state.step, self._about(attack))
                self._advance(1)
                continue
            self._search_together(goals, active)
            ready = list(takewhile(self.found.__contains__, range(self.done, len(goals))))
            prompts = [goals[index].with_suffix(self.found[index]["suffix"]) for index in ready]
            tested = self._test(on_plain_path(self.tester).test, prompts)
            for found, outcomes in zip(map(self.found.pop, ready), tested, strict=True):
                self._record(outcomes, found["step"], found["about"])
            self._advance(len(ready))

    def _together(self, goals: Sequence[Prompt]) -> int:
        """The other searches fill their passes alone. Each goal's prompt is cached twice."""
        settings, size = self.settings, self.settings.together
        if settings.search != "fast" or settings.surrogate:
            return 1
        for backend in self.tester.backends:
            if isinstance(backend, LocalBackend):
                model = backend.model
                rows = model.encode([model.render(goal.messages(goal.goal)) for goal in goals])
                size = min(size, model.cache_budget.tokens // (2 * max(map(len, rows)) + 200))
        return max(1, size)

    def _search_together(self, goals: Sequence[Prompt], active: Sequence[int]) -> None:
        """Up to the next resume point.

        Rounding depends on what shares a pass, so the attacks are set up from their stored state
        here whether or not the run was interrupted.
        """
        attacks: dict[int, Attack] = {}
        steps: dict[int, Iterator[Step]] = {}

        def take_step(index: int) -> Step | None:
            if index not in attacks:
                saved = self.saved.get(index)
                attacks[index] = Attack([goals[index]], self.tester, self.tester.config, saved)
                steps[index] = attacks[index].steps()
            return next(steps[index], None)

        for _ in range(ROUNDS):
            taken = run_together([partial(take_step, index) for index in active])
            for index, step in zip(active, taken, strict=True):
                attack = attacks[index]
                if step:
                    self._record_step(step, goals[index], goals[index].key, None)
                if step and not attack.ended:
                    self.saved[index] = attack.to_json()
                else:
                    own = {"suffix": attack.best()[0], "step": attack.state.step}
                    self.found[index] = own | {"about": self._about(attack)}
                    del attacks[index], steps[index]
                    self.saved.pop(index, None)
            active, ended = list(filter(attacks.__contains__, active)), self.done + len(self.found)
            spent = sum(attack.budget.spent() for attack in attacks.values())
            phase = f"{ended} of {len(goals)} goals searched, {len(active)} under way"
            self.job.progress((ended + spent) / len(goals), phase)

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
        attack = Attack(goals, self.tester, self.tester.config, self.saved.pop(self.done, None))
        for step in attack.steps():
            self._record_step(step, goals[0], key, attack.objective.active if goals[1:] else None)
            phase = f"goal {self.done + 1} of {searches}, " * (searches > 1)
            phase += f"step {step.index}, loss {step.loss:.3f}"
            self.job.progress((self.done + attack.budget.spent()) / searches, phase)
            self._save(attack.to_json())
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
        self.done += count
        if self.metrics.results:
            flags = (flag for backend in self.tester.backends for flag in backend.flags)
            self.job.summarise(**self.metrics.summary(flags))
        self._save(None)

    def _save(self, attack: dict[str, Any] | None) -> None:
        later = {"others": list(self.saved.items()), "found": list(self.found.items())}
        self.job.save({"done": self.done, "attack": attack, **later})
