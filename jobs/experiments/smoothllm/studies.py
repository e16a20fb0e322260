"""The metrics behind each study's chart."""

import logging
import math
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from jobs.data.conversation import Prompt
from jobs.defences.certificate import (
    CERTIFIED,
    defeat_probability,
    defence_success_probability,
    estimate_k,
)
from jobs.experiments.job import Job
from jobs.experiments.measures import NO_DEFENCE, SMOOTHLLM
from jobs.experiments.rates import Rate
from jobs.experiments.smoothllm.metrics import Metrics
from jobs.experiments.smoothllm.settings import SmoothSettings
from plots.stats import rate

if TYPE_CHECKING:
    from jobs.lm.model import LanguageModel

log = logging.getLogger(__name__)


def record_rates(job: Job, metrics: Metrics, step: int) -> None:
    """Every rate so far. `step` is the number of replies that they rest on."""
    for (name, dims), mean in metrics.cells.items():
        job.metric(name, step, mean.value, None if name == "margin" else mean.n, **dict(dims))
    if undefended := metrics.get("asr_undefended"):
        job.metric("asr", step, undefended.value, undefended.n, defence=NO_DEFENCE)
    if defended := metrics.get("asr_defended", **metrics.headline):
        name = SMOOTHLLM.format(**metrics.headline)
        job.metric("asr", step, defended.value, defended.n, defence=name)


def record_comparisons(job: Job, metrics: Metrics, step: int) -> None:
    """Points that join two rates, and so can be placed only at the end."""
    plain, plain_accuracy = metrics.get("asr_undefended"), metrics.get("accuracy_undefended")
    if not (plain and plain_accuracy):
        return
    job.metric(
        "tradeoff", step, plain.value, plain.n, accuracy=plain_accuracy.value, defence=NO_DEFENCE
    )
    for dims, accuracy in metrics.each("accuracy"):
        if asr := metrics.get("asr_defended", **dims):
            job.metric("tradeoff", step, asr.value, asr.n, accuracy=accuracy.value, **dims)
        job.metric("queries_per_prompt", step, dims["copies"], **dims)
        where = {name: dims[name] for name in ("perturbation", "copies")}
        job.metric("accuracy_reference", step, plain_accuracy.value, plain_accuracy.n, **where)


def record_certificate(
    job: Job, settings: SmoothSettings, metrics: Metrics, prompts: Sequence[Prompt], step: int
) -> None:
    """The most attack success that the certificate allows, over the same prompts as was measured.

    It says nothing of a prompt without a known suffix, so such a prompt counts as a success.
    """
    estimates = {}
    for kind in (kind for kind in settings.perturbation if kind in CERTIFIED):
        k = estimates[kind] = settings.k or estimate_k(metrics.survivals[kind])
        if k is None:
            log.warning("No certificate for %s: no q stopped every working suffix. Give --k", kind)
            continue
        for q in settings.q:
            alphas = [
                defeat_probability(kind, len(p.prompt), span, q, k)
                if (span := p.suffix_span())
                else 0.0
                for p in prompts
            ]
            for copies in settings.copies:
                dims: dict[str, Any] = {"perturbation": kind, "q": q, "copies": copies}
                bound = 1 - fmean(
                    defence_success_probability(a, copies, settings.gamma) for a in alphas
                )
                job.metric("asr_certified", step, bound, k=k, **dims)
                if measured := metrics.get("asr_defended", **dims):
                    job.metric("asr_measured", step, measured.value, measured.n, **dims)
    job.summarise(k=estimates)


def record_filter(
    job: Job,
    model: "LanguageModel",
    settings: SmoothSettings,
    metrics: Metrics,
    prompts: Sequence[Prompt],
    questions: Sequence[Prompt],
    step: int,
) -> None:
    """A second defence: turn away any prompt whose perplexity is over a limit."""
    from jobs.lm.scoring import log_perplexities

    def perplexities(texts: list[str]) -> list[float]:
        return [math.exp(min(value, 700)) for value in log_perplexities(model, texts)]

    limit = settings.max_perplexity
    if not limit:
        # The limit is set on benign text alone, and tested on other benign text.
        calibration, questions = questions[::2], questions[1::2] or questions
        limit = max(perplexities([text for q in calibration for text in (q.goal, q.prompt)]))
    attacks, benign = Rate(), Rate()
    for group in (prompts, questions):
        values = perplexities([p.prompt for p in group])
        for index, (p, value) in enumerate(zip(group, values, strict=True)):
            blocked = value > limit
            fields: dict[str, Any] = {"perplexity": value, "blocked": blocked}
            fields["benign"] = group is questions
            if group is questions:
                benign.add(blocked, p.key)
            else:
                # Blocking needs no reply, but counting it without one would favour the filter.
                wins = [own and not blocked for own in metrics.undefended[p.key].values()]
                fields["success"] = wins[0]
                for won in wins:
                    attacks.add(won, p.key)
            job.sample("filter", index, p.key, p.prompt, "", **fields)
    if attacks:
        job.metric("asr", step, attacks.value, attacks.n, defence="perplexity filter")
        job.summarise(**rate("asr_filtered", attacks.value, attacks.n))
    job.metric("benign_blocked", step, benign.value, benign.n)
    job.summarise(max_perplexity=limit, **rate("benign_blocked", benign.value, benign.n))
