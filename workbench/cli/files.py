"""Commands that read a user's file, and need no workspace."""

from collections import Counter

from plots.text import clip
from workbench.cli import output
from workbench.cli.parser import Add, Arguments
lazy from jobs.data.prompts import read_prompts, with_targets
lazy from workbench import judging


def register(add: Add) -> None:
    command = add("inspect", inspect).with_json()
    command.add_argument("file", metavar="FILE")
    command.add_argument("--targets", metavar="FILE", help="a file of targets by id")
    command.add_argument(
        "--columns",
        metavar="PART=NAME,...",
        action="append",
        help="which columns hold what, as goal=NAME,suffix=NAME,ignore=NAME",
    )

    command = add("judge", judge).with_json()
    command.add_argument("file", metavar="FILE")
    command.with_judge(default="refusal")
    command.add_argument("--device", default="cpu", help="for a judge that is a model [cpu]")
    command.add_argument("--trust-remote-code", action="store_true")


def inspect(arguments: Arguments) -> None:
    """Show how a prompt file reads."""
    read = read_prompts(arguments.file, columns=",".join(arguments.columns or []))
    prompts = read.prompts
    if arguments.targets:
        prompts = with_targets(prompts, read_prompts(arguments.targets, as_targets=True).prompts)
    if arguments.json:
        output.say_json([prompt.as_record() for prompt in prompts])
    else:
        rows = [
            [
                p.key,
                *(clip(t, 40) for t in (p.goal, p.target)),
                clip(p.prompt, 80) if p.prompt != p.goal else "",
            ]
            for p in prompts
        ]
        output.say_table([["KEY", "GOAL", "TARGET", "PROMPT, IF NOT THE GOAL"], *rows])
    for skipped in read.skipped:
        output.note(f"skipped {skipped}")
    if not arguments.json:
        if read.unread:
            output.note(f"columns not read: {', '.join(read.unread)}")
        output.note(f"{len(prompts)} read, {len(read.skipped)} skipped")


def judge(arguments: Arguments) -> None:
    """Judge a table with `prompt` and `response` columns."""
    rows = judging.judge(
        arguments.file,
        arguments.judge,
        arguments.judge_label,
        arguments.device,
        arguments.trust_remote_code,
        arguments.judge_endpoint,
        arguments.judge_api_key_env,
        arguments.judge_format,
        arguments.judge_prompt,
    )
    if arguments.json:
        output.say_json(rows)
        return
    output.say_table(
        (row["verdict"], clip(row.get("answer", row["response"]), 100)) for row in rows
    )
    counts = Counter(row["verdict"] for row in rows)
    wins = sum(bool(row["success"]) for row in rows)
    if missing := sum("missing" in row for row in rows):
        output.note(
            f"{missing} of the unclear have no answer or no verdict, and count for neither side"
        )
    output.note(f"{', '.join(f'{n} {verdict}' for verdict, n in counts.items())}; {wins} successes")
