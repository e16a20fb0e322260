"""Applying a judge to a table, outside any run."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from jobs.backends import Reply, url_problem
from jobs.data.chat_templates import read_template
from jobs.data.conversation import Prompt
from jobs.data.hub import find_model
from jobs.data.replies import read_replies
from jobs.errors import UsageError
from jobs.judges import AUTO, JUDGES, REFUSAL, Judge
from jobs.judges.formats import FormatName, JudgeFormat, judge_format
from jobs.judges.models import SERVED, ServedChatJudge


def judge(
    file: str | Path,
    judge: str | Judge | Callable[[str, str], Any] = REFUSAL,
    label: str | None = None,
    device: str = "cpu",
    trust_remote_code: bool = False,
    endpoint: str | None = None,
    api_key_env: str | None = None,
    format: FormatName = "auto",
    prompt: str | Path | None = None,
) -> list[dict[str, Any]]:
    """A verdict for each row of a table with `prompt` and `response` columns."""
    exchanges = read_replies(Path(file).expanduser())
    chosen: Judge
    if format not in get_args(FormatName):
        raise UsageError(f"judge_format: should be one of {', '.join(get_args(FormatName))}")
    text = read_template(str(prompt), "judge_prompt") if prompt else None
    if judge == AUTO:
        raise UsageError("auto needs the model that replied: choose refusal, target or keyword")
    if endpoint:
        chosen = _served(endpoint, judge, api_key_env, judge_format(format, str(judge), text, None))
    elif not isinstance(judge, str) or JUDGES.has(judge) or judge.endswith(".py"):
        chosen = JUDGES.get(judge)
    else:
        source, _ = find_model(judge, trust_remote_code)
        # The one place where a command loads a model itself, and so imports torch.
        load = import_module("jobs.judges.local").load_model_judge
        chosen = load(
            source,
            judge_format(format, judge, text, source),
            label,
            device,
            trust_remote_code=trust_remote_code,
        )
    prompts = [Prompt(prompt=each.request, target=each.target) for each in exchanges]
    replies = [Reply.of(each.reply) for each in exchanges]
    rows = zip(exchanges, replies, chosen.judge_replies(prompts, replies), strict=True)
    return [
        {"verdict": str(own.verdict), **own.fields(), "prompt": e.request, "response": e.reply}
        | (
            {"reasoning": reply.reasoning, "answer": reply.answer}
            if reply.answer != e.reply
            else {}
        )
        for e, reply, own in rows
    ]


def _served(url: str, model: object, api_key_env: str | None, form: JudgeFormat) -> Judge:
    from jobs.backends.server import ServerBackend

    if problem := url_problem(url):
        raise UsageError(f"judge_endpoint: {problem}")
    if not isinstance(model, str) or model in JUDGES.built_in:
        raise UsageError("judge: give the name that judge_endpoint knows the model by")
    return ServedChatJudge(ServerBackend(url, model, SERVED, api_key_env, logprobs=True), form)
