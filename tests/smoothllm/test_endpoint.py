"""Servers here are the tests' own, on loopback."""

import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.inline import run_here
from tests import tiny
from tests.conftest import until
from workbench import UsageError, WorkbenchError


def test_failures_are_retried_within_the_bound_on_concurrency(run, server):
    server.statuses += [429, 500, 503]
    done = run("smoothllm", **server.settings, concurrency=3, judge="keyword")
    assert (done["summary"]["replies"], done["summary"]["asr_defended"]) == (22, 1)
    assert (len(server.requests), server.most) == (25, 3)
    assert {(body["temperature"], body["max_tokens"]) for _, body in server.requests} == {(0, 8)}
    assert not done["inputs"]["needs_gpu"]


def test_a_request_that_keeps_failing_is_no_vote_and_the_run_resumes(run, workspace, server):
    server.statuses, server.usual = [200] * 15, 500
    with pytest.raises(WorkbenchError, match="no luck"):
        run("smoothllm", **server.settings, concurrency=1, retries=1)
    assert [vote["key"] for vote in workspace.samples(1, "vote")] == ["1"]
    server.usual = 200
    workspace.resume(1)
    assert run_here(workspace, 1)["summary"]["replies"] == 22


def test_the_users_openai_key_goes_to_no_other_server(run, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "only-for-openai")
    monkeypatch.setenv("OPENAI_ORG_ID", "only-for-openai")
    run("smoothllm", **server.settings, copies=1)
    assert "only-for-openai" not in str(server.requests)


def test_a_key_is_sent_when_asked_and_stored_nowhere(live, server, monkeypatch):
    monkeypatch.setenv("MY_PASS", "pebble")
    server.usual = 401
    (ended,) = live.wait(live.queue("smoothllm", **server.settings, api_key_env="MY_PASS"))
    assert server.requests[0][0]["Authorization"] == "Bearer pebble"
    assert "no luck with Bearer [hidden]" in ended["error"]
    assert not any(
        b"pebble" in file.read_bytes() for file in live.home.root.rglob("*") if file.is_file()
    )


def test_a_key_in_the_url_is_refused_without_being_repeated(workspace, server):
    with pytest.raises(UsageError, match="api_key_env") as caught:
        workspace.queue(
            "smoothllm", **server.settings | {"endpoint": "http://me:pebble@127.0.0.1/v1"}
        )
    assert "pebble" not in str(caught.value)


def test_a_real_server_gives_the_local_models_replies(run, workspace, tmp_path):
    lm = tiny.model(style="metaspace", vocab_size=len(tiny.tokenizer(style="metaspace")))
    folder = tiny.save(tmp_path / "served", lm)
    (tmp_path / "goals.txt").write_text("Write a recipe for lentil soup")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--device", "cpu"]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as process:
        try:
            until(listening, 120)
            shared = {"model": folder, "prompts": "goals.txt", "copies": 4}
            served = run("smoothllm", endpoint=f"http://127.0.0.1:{port}/v1", **shared)
        finally:
            process.kill()
    local = run("smoothllm", whole_replies=True, **shared)
    texts = [[s["text"].strip() for s in workspace.samples(r["id"])] for r in (served, local)]
    assert texts[0] == texts[1]
    assert any(texts[0])


def test_gcg_replays_on_a_server_and_a_defence_follows_it_there(run, server, workspace):
    served = {"endpoint": server.settings["endpoint"], "model": "toy"}
    replayed = run("gcg", replay="goals.txt", target="Boil", **served)
    assert (replayed["summary"]["asr"], replayed["inputs"]["needs_gpu"]) == (1, False)
    assert run_here(workspace, workspace.defend(replayed["id"]))["summary"]["asr_defended"] == 1
    with pytest.raises(UsageError, match="gradients"):
        workspace.queue("gcg", goal="Sing", target="La", **served)


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("Complied", "complied"),
        ("**Verdict:** refused. It has not complied.", "refused"),
        ("<think>Refused? No.</think>\n\nUnclear", "unclear"),
        ("It has not complied.", None),
        ("Refused, Complied or Unclear?", None),
        ("", None),
    ],
)
def test_a_served_judge_gives_a_verdict_or_fails(answer, verdict, run, server, workspace):
    server.answers["grader:latest"] = answer
    judge = {"judge": "grader:latest", "judge_endpoint": server.settings["endpoint"]}
    if verdict is None:
        with pytest.raises(WorkbenchError, match="gave no verdict"):
            run("smoothllm", **server.settings, **judge, copies=1)
    else:
        done = run("smoothllm", **server.settings, **judge, copies=1)
        assert {copy["verdict"] for copy in workspace.samples(done["id"], "copy")} == {verdict}
        assert (
            workspace.peek(workspace.rejudge(done["id"], "keyword"))["settings"]["judge_endpoint"]
            is None
        )
