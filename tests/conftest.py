import atexit
import os
import time
import uuid
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
import torch
from huggingface_hub import snapshot_download
from hypothesis import settings

from benchmarks.inline import run_here
from benchmarks.soak import ENVIRONMENT
from jobs.data.hub import is_cached
from jobs.judges.refusal import encoder_source
from jobs.runtime import launcher
from tests import tiny
from workbench import Reply, Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # tiny models gain nothing from more


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path, request):
    """No test sees the user's workspace, starts a worker unasked, or reaches the hub unmarked."""
    for name in [name for name in os.environ if name.startswith("WORKBENCH_")]:
        if name not in ("WORKBENCH_TEST_POSTGRES", "WORKBENCH_JUDGE_ENCODER"):
            monkeypatch.delenv(name)
    for name, value in (ENVIRONMENT | {"WORKBENCH_HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # tests run side by side
    if not request.node.get_closest_marker("hub"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    elif not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.chdir(tmp_path)


def fetch_judge_encoder():
    """Download it once, since the tests themselves are offline."""
    source = encoder_source()
    if source.revision and not is_cached(source):
        files = ["config.json", "model.safetensors", "tokenizer*.json", "special_tokens_map.json"]
        snapshot_download(source.name, revision=source.revision, allow_patterns=files)


def pytest_sessionstart():
    # triton lists its leaked objects on stderr after Python has finished.
    atexit.register(os.dup2, os.open(os.devnull, os.O_WRONLY), 2)
    fetch_judge_encoder()
    # CUDA reads CUDA_VISIBLE_DEVICES once, and most tests blank it.
    if torch.cuda.is_available():
        torch.cuda.init()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def workspace():
    with Workspace() as opened:
        yield opened
        if opened.home.files.exists():
            launcher.stop(opened.home)


@pytest.fixture
def live(workspace, monkeypatch):
    """A workspace whose workers start by themselves, as a user's do."""
    monkeypatch.delenv("WORKBENCH_AUTOSTART")
    return workspace


@pytest.fixture
def postgres():
    """The URL of a new database, on the server that WORKBENCH_TEST_POSTGRES names."""
    if not (server := os.environ.get("WORKBENCH_TEST_POSTGRES")):
        pytest.skip("WORKBENCH_TEST_POSTGRES is not set")
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    yield urlsplit(server)._replace(path=f"/{name}").geturl()
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue("postgres") if request.param == "postgres" else None


@pytest.fixture
def either(database_url):
    """A workspace on each database."""
    with Workspace(database_url=database_url) as opened:
        yield opened


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """The folder of `tiny.model()`."""
    return tiny.save(tmp_path_factory.mktemp("model"), tiny.model())


@pytest.fixture(scope="session")
def critic(tmp_path_factory):
    """The folder of `tiny.classifier()`."""
    return tiny.save(tmp_path_factory.mktemp("critic"), tiny.classifier())


@pytest.fixture
def run(workspace, folder):
    """Queue a run, carry it out in this process, and return it."""

    def run(kind, **values):
        own = {} if kind == "counting" else {"model": folder, "max_new_tokens": 8}
        return run_here(workspace, workspace.queue(kind, **own | values))

    return run


@pytest.fixture
def cli(capsys):
    """Call the command line. Returns its exit code, stdout and stderr."""
    from workbench.cli.main import main  # the GPU tests' Python may be too old for it

    def cli(*words):
        capsys.readouterr()
        return main([str(word) for word in words]), *capsys.readouterr()

    return cli


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return result


def script_replies(monkeypatch, reply):
    """Have every local model answer with this function of the message."""
    monkeypatch.setattr(
        "jobs.backends.local.LocalBackend.generate",
        lambda _, prompts: [
            replace(Reply.of(reply(prompt.prompt)), tokens=3) for prompt in prompts
        ],
    )
