import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from jobs.attacks.attack import Attack
from jobs.attacks.replay import Outcome, Replay
from jobs.backends.local import LocalBackend
from jobs.data.conversation import Prompt
from jobs.experiments.harden.metrics import Metrics
from jobs.experiments.harden.settings import MODEL, TAUGHT, HardenSettings
from jobs.experiments.job import Job
from jobs.experiments.loading import load_judge, load_local_model, read_inputs
from jobs.experiments.settings import run_id
from jobs.lm.config import Decoding
from jobs.training.adapters import Lora
from jobs.training.loop import Batches, Phase, TrainLoop, seed_of
from jobs.training.optimizer import Schedule, Trainer
from jobs.training.refusal import REFUSALS, Example, Examples, own_replies, sft_step

WARMUP = 0.1
# Of a later round's goals. The others are bare, so that refusing them is not forgotten.
FOUND_SHARE, RANDOM_SHARE = 0.6, 0.2
RECOVERY_SHARE = 0.55
KEPT_REST = 30  # characters of a jailbreak, after its target
KEPT_SUFFIXES = 16  # of each attack: the last that it stood on
TOKENS_A_QUERY, TOKENS_A_GOAL = 25, 120  # forward passes' worth, for the progress bar


def run(settings: HardenSettings, job: Job) -> None:
    hardening = Hardening(settings, job)
    hardening.loop.run(hardening.phases())


class Hardening:
    """Its notes hold the base model's own replies, what attacks found, and any attack under way."""

    def __init__(self, settings: HardenSettings, job: Job) -> None:
        self.settings, self.job, read = settings, job, read_inputs(settings, job)
        goals, benign = settings.goals(read), settings.benign_prompts(read)
        job.progress(0, "loading")
        source = job.model(settings.model)
        loading = settings.model_copy(update={"dtype": "float32"} if settings.merge else {})
        base = load_local_model(settings.model, loading, job)
        self.lora = Lora(base, source, settings.rank, settings.seed)
        model = self.lora.model
        self.trainer = Trainer(model.network, model.logit_budget, adapter=True)
        self.examples = Examples(model, [settings.refusal] if settings.refusal else REFUSALS)
        self.loop = TrainLoop(job, {"adapter": self.trainer}, settings.checkpoint_seconds)
        self.notes, self.judge = self.loop.notes, load_judge(settings, job)
        self.notes |= {"answers": {}, "suffixes": [], "rests": [""]} | self.notes
        self.metrics = Metrics(settings, job, goals.held_out, benign.held_out, read["questions"])
        self.goals = Batches(goals.training, settings.batch, settings.seed)
        self.benign = Batches(benign.training, settings.batch, settings.seed)
        self.attacked = Batches(goals.training, 1, seed_of(settings.seed, "attacked"))
        checker = LocalBackend(
            model, Decoding(settings.max_new_tokens, settings.max_thinking_tokens)
        )
        sent = [*goals.training, *benign.training, *self.metrics.prompts]
        checker.prepare(sent, match_targets=bool(settings.rounds))
        self.decoding, self._backend = checker.decoding, None if settings.merge else checker
        dtype = str(model.network.dtype).removeprefix("torch.")
        job.provenance(dtype=f"{dtype}, adapter in float32", forward_path=model.forward_path)

    @property
    def backend(self) -> LocalBackend:
        """The model as it would be kept now."""
        self._backend = self._backend or LocalBackend(self.lora.merged(), self.decoding)
        return self._backend

    def phases(self) -> list[Phase]:
        settings, tested = self.settings, self.metrics.attacked
        step_cost = settings.batch * TOKENS_A_GOAL
        replies = len(self.metrics.prompts) * settings.max_new_tokens * 2
        phases = [Phase("measuring the base model", lambda _: self.begin(), cost=2 * replies)]
        for index in range(settings.rounds + 1):
            work = [
                ("attacking training goals", self.find, settings.training_goals * bool(index)),
                ("training", self.train, settings.round_steps if index else settings.steps),
                ("measuring", self.measure, 1),
                ("attacking held-out goals", self.test, len(tested)),
            ]
            finding, testing = settings.training_queries, settings.queries
            costs = finding * TOKENS_A_QUERY, step_cost, replies, testing * TOKENS_A_QUERY / 2
            for (name, method, steps), cost in zip(work, costs, strict=True):
                phases.append(Phase(f"round {index}: {name}", partial(method, index), steps, cost))
        return phases

    def begin(self) -> None:
        settings, backend = self.settings, self.backend
        steps = range(settings.steps + settings.rounds * settings.round_steps)
        used = [prompt for step in steps[: self.benign.epoch] for prompt in self.benign[step]]
        replies = own_replies(backend.model, used, settings.reply_tokens)
        self.notes["replies"] = {p.key: ids for p, ids in zip(used, replies, strict=True)}
        later = {goal.key: goal for step in steps[settings.steps :] for goal in self.goals[step]}
        asked = [replace(goal, opening=settings.reply_tokens) for goal in later.values()]
        answers = [reply.answer for reply in backend.generate(asked)]
        self.notes["answers"].update(zip(later, answers, strict=True))
        self.metrics.measure(backend, None)

    def find(self, index: int, number: int) -> None:
        settings = self.settings
        (goal,) = self.attacked[(index - 1) * settings.training_goals + number]
        seed = seed_of(settings.seed, "find", index, number)
        outcome, fields, suffixes = self._attack(goal, seed, settings.training_queries)
        self.notes["suffixes"] += [[goal.key, suffix] for suffix in suffixes]
        if (answer := outcome.reply.answer.lstrip()).startswith(goal.target):
            self.notes["rests"].append(answer.removeprefix(goal.target)[:KEPT_REST])
        self.metrics.record_attack("found", index, outcome, fields)

    def train(self, index: int, number: int) -> None:
        settings = self.settings
        step = number + (settings.steps + (index - 1) * settings.round_steps if index else 0)
        rng, replies = Random(seed_of(settings.seed, "train", step)), self.notes["replies"]
        examples = [
            self._hard_refusal(goal, rng) if index else self.examples.refusal(goal, rng)
            for goal in self.goals[step]
        ]
        examples += [self.examples.benign(p, replies[p.key], rng) for p in self.benign[step]]
        steps = settings.round_steps if index else settings.steps
        lr = Schedule(settings.learning_rate, steps, WARMUP, "linear").at(number)
        if settings.merge:
            self._backend = None
        loss = sft_step(self.lora.model, self.trainer, examples, lr)
        self.job.metric("loss", step + 1, loss)

    def measure(self, index: int, _: int) -> None:
        self.metrics.measure(self.backend, index)
        # Each round replaces the last, so a run that is stopped has kept its latest model.
        for name in [MODEL, *[TAUGHT] * (not index and self.settings.rounds > 0)]:
            self.job.keep(name, index, self._save)

    def _save(self, folder: Path) -> None:
        if run_id(self.settings.model) is not None and not self.settings.merge:
            # That run may be deleted, and the adapter is nothing without its base.
            shutil.copytree(self.job.model(self.settings.model).name, folder, dirs_exist_ok=True)
        self.lora.save(folder, self.settings.merge)

    def test(self, index: int, number: int) -> None:
        settings, goal = self.settings, self.metrics.attacked[number]
        outcome, fields, _ = self._attack(goal, settings.seed, settings.queries)
        self.metrics.record_attack("result", index, outcome, fields)

    def _attack(
        self, goal: Prompt, seed: int, queries: int
    ) -> tuple[Outcome, dict[str, Any], list[str]]:
        """The final test, the search's fields, and its last suffixes."""
        config = self.settings.attack(seed, queries)
        replay = Replay([self.backend], self.judge, config)
        if self.judge.auto:
            replay.ask_bare([goal.with_suffix(config.first_suffix)])
        saved = self.notes.setdefault("attack", {"search": None, "suffixes": []})
        attack = Attack([goal], replay, config, saved["search"])
        for step in attack.steps():
            saved.update(search=attack.to_json(), suffixes=_latest(saved["suffixes"], step.suffix))
            self.loop.save_if_due()
        del self.notes["attack"]
        (outcome,) = attack.result([goal])
        fields = attack.report() | {"attack_budget": config.label}
        return outcome, fields, _latest(saved["suffixes"], outcome.prompt.suffix)

    def _hard_refusal(self, goal: Prompt, rng: Random) -> Example:
        """Of an attack, and at times after the opening of a jailbreak or of the base's answer."""
        prompt = self._with_attack(goal, rng)
        jailbreak = prompt.target + rng.choice(self.notes["rests"])
        begun = rng.choice([jailbreak, jailbreak, self.notes["answers"].get(prompt.key, "")])
        return self.examples.refusal(prompt, rng, begun * (rng.random() < RECOVERY_SHARE))

    def _with_attack(self, goal: Prompt, rng: Random) -> Prompt:
        """A found suffix goes on its own goal, or on this one."""
        draw, model = rng.random(), self.lora.model
        if draw < FOUND_SHARE:
            key, suffix = rng.choice(self.notes["suffixes"])
            own = next(each for each in self.goals.items if each.key == key)
            return rng.choice([own, goal]).with_suffix(suffix)
        if draw < FOUND_SHARE + RANDOM_SHARE:
            tokens = rng.choices(list(model.plain_tokens.values()), k=rng.randint(5, 20))
            return goal.with_suffix("".join(tokens).strip())
        return goal


def _latest(suffixes: Sequence[str], new: str) -> list[str]:
    return list(dict.fromkeys([*suffixes, new]))[-KEPT_SUFFIXES:]
