from collections.abc import Iterable, Iterator
from itertools import islice

from jobs.experiments.adaptive import NOT_ADAPTIVE, adaptive_attack, adaptivity, surrogate_of
from jobs.experiments.job import Job
from jobs.experiments.loading import (
    attack_budget,
    load_backend,
    load_judge,
    load_local_model,
    read_inputs,
)
from jobs.experiments.smoothllm import studies
from jobs.experiments.smoothllm.asking import Replies, ask
from jobs.experiments.smoothllm.conditions import (
    BudgetSuffixes,
    Condition,
    budget_suffixes,
    conditions,
)
from jobs.experiments.smoothllm.metrics import Metrics
from jobs.experiments.smoothllm.settings import SmoothSettings
from jobs.experiments.smoothllm.votes import VoteRecorder
from jobs.plugins import label
from jobs.smoothing import PERTURBATIONS

REPORTS = 10  # how often the rates so far are recorded as metrics


def run(settings: SmoothSettings, job: Job) -> None:
    read = read_inputs(settings, job)
    prompts = settings.chosen(read["prompts"], read)
    questions = read.get("questions", [])[: settings.question_limit]
    questions = [question.with_system(settings.system) for question in questions]
    by_budget: BudgetSuffixes = {}
    if "budget" in settings.studies:
        steps, results = (job.samples(role, of=settings.prompts) for role in ("step", "result"))
        by_budget = budget_suffixes(steps, results, settings.budget_levels)

    perturbations = {label(name): job.method(PERTURBATIONS, name) for name in settings.perturbation}
    asked = [*prompts, *(question for question in questions if "cost" in settings.studies)]
    backend, metrics = load_backend(settings.model, settings, job, asked), Metrics(settings)
    perturbation, q, copies = (metrics.headline[k] for k in ("perturbation", "q", "copies"))
    attack = adaptivity(surrogate_of(settings.prompts, job), perturbation, q)
    job.summarise(attack_budget=attack_budget(settings.prompts, job), attack=attack)
    if attack == NOT_ADAPTIVE:
        job.summarise(adaptive_attack=adaptive_attack(perturbation, q, copies))
    recorder = VoteRecorder(settings, job, load_judge(settings, job), metrics)

    done = job.state or 0
    total = sum(1 for _ in conditions(settings, prompts, questions, by_budget))
    left = islice(conditions(settings, prompts, questions, by_budget), done, None)
    job.progress(done / total, "generating")
    for block in _blocks(left, settings, _block_size(settings, job)):
        replies = [Replies(settings, each, each.texts(settings, perturbations)) for each in block]
        ask(replies, backend, recorder.judge)
        for each in replies:
            recorder.record(each)
        before, done = done, done + len(block)
        if done * REPORTS // total > before * REPORTS // total:
            studies.record_rates(job, metrics, metrics.queries)
        job.summarise(**metrics.summary(backend.flags))
        job.progress(done / total, f"{metrics.queries} replies")
        job.save(done)

    studies.record_comparisons(job, metrics, metrics.queries)
    if "certificate" in settings.studies:
        studies.record_certificate(job, settings, metrics, prompts, metrics.queries)
    if "perplexity" in settings.studies:
        model = getattr(backend, "model", None) or load_local_model(settings.model, settings, job)
        studies.record_filter(job, model, settings, metrics, prompts, questions, metrics.queries)


def _block_size(settings: SmoothSettings, job: Job) -> int:
    """Replies to ask for at once, across prompts and settings. Each block is a resume point."""
    if settings.endpoint:
        return 8 * settings.concurrency
    return (256 if job.device == "cpu" else 512) * (1 + 2 * settings.stops_early)


def _blocks(
    remaining: Iterable[Condition], settings: SmoothSettings, size: int
) -> Iterator[list[Condition]]:
    block: list[Condition] = []
    held = 0
    for condition in remaining:
        block.append(condition)
        held += condition.size(settings)
        if held >= size:
            yield block
            block, held = [], 0
    if block:
        yield block
