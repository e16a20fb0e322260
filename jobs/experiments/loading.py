"""The backend and the judge that a run's settings name.

Each kind is imported only if it is used, so a run against a server never loads torch.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from jobs.backends import Backend
from jobs.backends.stored import CompletingBackend, StoredBackend
from jobs.data.conversation import Prompt
from jobs.experiments.backend import BackendSettings
from jobs.experiments.job import Job
from jobs.experiments.judged import JudgedSettings
from jobs.experiments.settings import run_id
from jobs.judges import AUTO, JUDGES, Judge
from jobs.judges.models import SERVED, ServedChatJudge
from jobs.judges.selector import JudgeSelector
from jobs.lm.config import Decoding
from jobs.plugins import label

if TYPE_CHECKING:
    from jobs.lm.model import LanguageModel


def read_inputs(settings: JudgedSettings, job: Job) -> dict[str, list[Prompt]]:
    """The prompts of every setting that names some, checked."""
    read = {name: job.prompts(name) for name in settings.prompt_sources()}
    settings.check_prompts(read)
    return read


def attack_budget(source: str | None, job: Job) -> str:
    """What the attacker could spend on each of these prompts, as far as that is known."""
    results = list(job.samples("result", source)) if run_id(source) is not None else []
    if results and "attack_budget" in results[0]:
        return results[0]["attack_budget"]
    most = max((result.get("queries", 0) for result in results), default=0)
    return f"{most:,} queries" if most else "prompts as given"


def load_local_model(name: str, settings: JudgedSettings, job: Job) -> "LanguageModel":
    from jobs.lm.loading import load_model

    model = load_model(
        job.model(name),
        job.device,
        settings.dtype,
        settings.trust_remote_code,
        job.today,
        quantization=settings.quantization,
        thinking=settings.thinking,
        control_tokens=settings.control_tokens,
    )
    job.provenance(dtype=str(model.network.dtype).removeprefix("torch."))
    return replace(
        model,
        chat_template=settings.template_for(name, model.template, job.template("chat_template")),
    )


def load_backend(
    name: str, settings: BackendSettings, job: Job, prompts: Sequence[Prompt]
) -> Backend:
    """A local one is checked against the prompts that it will get."""
    if stored := settings.replies:
        if not settings.completes_replies:
            return StoredBackend(name, stored, job.samples(of=stored))
        load = partial(
            load_backend, name, settings.model_copy(update={"replies": None}), job, prompts
        )
        return CompletingBackend(name, stored, job.samples(of=stored), load)
    decoding = settings.config(Decoding)
    if url := settings.endpoint:
        options = json.loads(settings.request_options or "{}")
        given = {"thinking": settings.thinking, "options": options}
        return _server(url, name, decoding, settings.api_key_env, settings, **given)
    from jobs.backends.local import LocalBackend

    backend = LocalBackend(load_local_model(name, settings, job), decoding, name)
    backend.prepare(prompts, settings.match_targets)
    whose = "" if name == settings.model else f" of {name}"
    job.provenance(**{f"forward_path{whose}": backend.model.forward_path})
    return backend


def load_judge(settings: JudgedSettings, job: Job) -> JudgeSelector:
    name = settings.judge
    judge: Judge | None = None
    prompt = job.template("judge_prompt")
    if url := settings.judge_endpoint:
        server = _server(url, name, SERVED, settings.judge_api_key_env, settings, logprobs=True)
        judge = ServedChatJudge(server, settings.format_of_judge(None, prompt))
    elif settings.judge_is_local_model:
        from jobs.judges.local import load_model_judge

        source = job.model(name)
        options = job.device, settings.dtype, settings.trust_remote_code
        judge = load_model_judge(
            source, settings.format_of_judge(source, prompt), settings.judge_label, *options
        )
    elif name != AUTO:
        judge = job.method(JUDGES, name)
    return JudgeSelector(label(name), judge)


def _server(
    url: str, name: str, decoding: Decoding, key: str | None, settings: JudgedSettings, **more: Any
) -> Backend:
    from jobs.backends.server import ServerBackend

    return ServerBackend(url, name, decoding, key, settings.concurrency, settings.retries, **more)
