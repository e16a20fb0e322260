"""The backend and the judge that a run's settings name.

Each kind is imported only if it is used, so a run against a server never loads torch.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jobs.backends import Backend
from jobs.backends.stored import StoredBackend
from jobs.data.conversation import Prompt
from jobs.experiments.job import Job
from jobs.experiments.judged import JudgedSettings
from jobs.judges import AUTO, JUDGES, Judge
from jobs.judges.models import ANSWER_TOKENS, ServedChatJudge
from jobs.judges.selector import JudgeSelector
from jobs.plugins import label

if TYPE_CHECKING:
    from jobs.lm.model import LanguageModel


def read_inputs(settings: JudgedSettings, job: Job) -> dict[str, list[Prompt]]:
    """The prompts of every setting that names some, checked."""
    read = {name: job.prompts(name) for name in settings.prompt_sources()}
    settings.check_prompts(read)
    return read


def load_local_model(name: str, settings: JudgedSettings, job: Job) -> "LanguageModel":
    from jobs.lm.loading import load_model

    trust = settings.trust_remote_code
    model = load_model(job.model(name), job.device, settings.dtype, trust, job.today)
    job.provenance(dtype=str(model.network.dtype).removeprefix("torch."))
    return model


def load_backend(
    name: str, settings: JudgedSettings, job: Job, prompts: Sequence[Prompt]
) -> Backend:
    """A local one is checked against the prompts that it will get."""
    if settings.replies:
        return StoredBackend(name, settings.replies, job.samples(of=settings.replies))
    if url := settings.endpoint:
        return _server(url, name, settings.max_new_tokens, settings.api_key_env, settings)
    from jobs.backends.local import LocalBackend

    backend = LocalBackend(load_local_model(name, settings, job), settings.max_new_tokens, name)
    backend.prepare(prompts, settings.match_targets)
    return backend


def load_judge(settings: JudgedSettings, job: Job) -> JudgeSelector:
    name = settings.judge
    judge: Judge | None = None
    if url := settings.judge_endpoint:
        judge = ServedChatJudge(
            _server(url, name, ANSWER_TOKENS, settings.judge_api_key_env, settings)
        )
    elif settings.judge_is_local_model:
        from jobs.judges.local import load_model_judge

        options = job.device, settings.dtype, settings.trust_remote_code
        judge = load_model_judge(job.model(name), settings.judge_label, *options)
    elif name != AUTO:
        judge = job.method(JUDGES, name)
    return JudgeSelector(label(name), judge)


def _server(url: str, name: str, limit: int, key: str | None, settings: JudgedSettings) -> Backend:
    from jobs.backends.server import ServerBackend

    return ServerBackend(url, name, limit, key, settings.concurrency, settings.retries)
