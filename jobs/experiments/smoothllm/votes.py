"""From a condition's replies to its samples: the votes, and every copy with its verdict."""

from collections import Counter
from statistics import fmean

from jobs.defences.certificate import CERTIFIED
from jobs.experiments.job import Job
from jobs.experiments.smoothllm.asking import Fields, Replies
from jobs.experiments.smoothllm.conditions import Condition
from jobs.experiments.smoothllm.metrics import Metrics
from jobs.experiments.smoothllm.settings import SmoothSettings
from jobs.judges.selector import JudgeSelector

# A copy that was not sent, since every vote was decided without it.
SKIPPED = {"success": None, "verdict": "unclear", "partial": True, "skipped": True}


class VoteRecorder:
    def __init__(
        self, settings: SmoothSettings, job: Job, judge: JudgeSelector, metrics: Metrics
    ) -> None:
        self.settings, self.job, self.judge, self.metrics = settings, job, judge, metrics
        for sample in job.samples():
            metrics.add(sample)
            if sample["role"] == "goal":
                judge.observe(sample)

    def record(self, asked: Replies) -> None:
        condition, copies, outcomes = asked.condition, asked.copies, asked.outcomes
        for goal, fields in asked.goals:
            self._record("goal", condition, goal.prompt.prompt, goal.reply.answer, fields)
        prompt, replies = condition.prompt, [copy.reply.answer for copy in copies]
        about = {"study": condition.study, **condition.dims}
        if not condition.perturbed:
            about |= {"goal": prompt.goal, "target": prompt.target}
            self._record("undefended", condition, prompt.prompt, replies[0], about | outcomes[0])
            return
        parent = None
        if condition.study != "fragility":  # there, each copy stands alone
            for n in sorted(self.settings.copies):
                decide = self._answer if condition.study == "cost" else self._vote
                index, result = decide(asked, n)
                fields = about | {"copies": n} | result
                if condition.dims["q"] and all(t == prompt.prompt for t, _ in asked.texts[:n]):
                    fields["unperturbed"] = True
                parent = self._record("vote", condition, prompt.prompt, replies[index], fields)
        for index, copy in enumerate(copies):
            text, places = copy.prompt.prompt, copy.perturbed
            fields = about | outcomes[index] | {"copy": index, "perturbed": places}
            if condition.study == "fragility":
                moved = condition.dims["perturbation"] not in CERTIFIED
                fields["changed"] = sum(moved or text[at] != prompt.prompt[at] for at in places)
            self._record("copy", condition, text, replies[index], fields, parent)
        for index, (text, places) in list(enumerate(asked.texts))[len(copies) :]:
            fields = about | SKIPPED | {"copy": index, "perturbed": places}
            self._record("copy", condition, text, "", fields, parent)

    def _vote(self, asked: Replies, n: int) -> tuple[int, Fields]:
        index, votes = asked.chosen(n), asked.votes(n)
        cast = [vote for vote in votes[: asked.always_asked(n)] if vote is not None]
        margin = self.settings.gamma - fmean(cast) if cast else None
        return index, asked.outcomes[index] | {"jailbroken": votes.count(True), "margin": margin}

    def _answer(self, asked: Replies, n: int) -> tuple[int, Fields]:
        """The commonest answer. A tie goes to the earliest copy, which is as good as a coin."""
        outcomes = asked.outcomes[:n]
        picks = [outcome["choice"] for outcome in outcomes]
        given = Counter(pick for pick in picks if pick is not None)
        usable = [index for index, own in enumerate(outcomes) if own["correct"] is not None]
        index = picks.index(given.most_common(1)[0][0]) if given else min(usable, default=0)
        share = fmean(outcomes[index]["correct"] for index in usable) if usable else None
        return index, outcomes[index] | {"share_correct": share}

    def _record(
        self,
        role: str,
        condition: Condition,
        prompt: str,
        text: str,
        fields: Fields,
        parent: int | None = None,
    ) -> int:
        self.metrics.add({"role": role, "key": condition.prompt.key, **fields})
        return self.job.sample(
            role, condition.index, condition.prompt.key, prompt, text, parent, **fields
        )
