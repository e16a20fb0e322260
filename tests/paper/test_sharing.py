import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest

from benchmarks.inline import recorded, run_here
from tests import tiny
from tests.paper.conftest import attacks, truthful
from workbench import UsageError, WorkbenchError, Workspace, load_model

SECRET = "teapot-lantern-maple"
PLUGIN = """
from pathlib import Path
Path({marker!r}).touch()
def strip(prompts, respond):
    return respond(prompts)
"""


@pytest.fixture
def receiver(tmp_path_factory, database_url):
    """It has a run already, so that ids differ."""
    with Workspace(tmp_path_factory.mktemp("receiver"), database_url) as opened:
        opened.queue("counting")
        yield opened


@pytest.fixture
def other(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("other")) as opened:
        yield opened


def contents(path):
    with ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def edited(path, change):
    """A copy of an archive, after `change` has had its first run and its files."""
    files = contents(path)
    manifest = json.loads(files["manifest.json"])
    change(manifest["runs"][0], files)
    with ZipFile("edited.zip", "w") as file:
        for name, data in (files | {"manifest.json": json.dumps(manifest)}).items():
            file.writestr(name, data)
    return "edited.zip"


def test_runs_arrive_whole_and_run_again_to_the_same_rows(judged, workspace, receiver, cli):
    attack = judged("gcg", replay=attacks())
    defence = judged(prompts=f"run:{attack}", label="\0\ud800 odd")
    workspace.label(defence, truthful(workspace.draw(defence)))
    assert cli("export", defence, "--out", "runs.zip", "--models")[0] == 0
    Path("attacks.csv").unlink()
    assert receiver.import_runs("runs.zip") == [2, 3]
    arrived, sent = receiver.show(3), workspace.show(defence)
    assert (arrived["settings"]["prompts"], arrived["needs"]) == ("run:2", [2])
    for name in ("summary", "corrected", "label", "status", "created", "finished"):
        assert arrived[name] == sent[name]
    assert [s | {"run": defence} for s in receiver.samples(3)] == list(workspace.samples(defence))
    assert receiver.table(2, 3).grid() == workspace.table(1, 2).grid()
    for run in (2, 3):
        run_here(receiver, again := receiver.copy(run))
        assert recorded(receiver, again) == recorded(receiver, run)
    assert run_here(receiver, receiver.rejudge(3, "phrases"))["summary"]["prompts"] == 60
    assert cli("import", "runs.zip")[1] == "3\n4\n"
    receiver.delete(*range(2, 7))
    assert not [*receiver.home.models.iterdir(), *receiver.home.inputs.iterdir()]


def test_an_archive_holds_no_secret_path_or_host(judged, workspace, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", SECRET)
    second = shutil.copytree(folder, tmp_path / "my models" / "second")
    Path("mine.py").write_text(PLUGIN.format(marker=str(tmp_path / "ran")) + f"# {SECRET}")
    Path("chat.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    where = str(tmp_path)
    runs = [
        judged("gcg", replay=attacks(), also=[second], label=f"model={second} {SECRET}"),
        judged("defences", defence=f"mine.py:strip+perplexity:model={second}", limit=2),
        judged(limit=2, chat_template="chat.jinja", judge=lambda prompt, reply: where in reply),
    ]
    runs.append(run_here(workspace, workspace.rejudge(runs[0], "phrases"))["id"])
    workspace.store.database.execute_sql("UPDATE run SET device = 'gpu-host-7 cuda:0'")
    data = b"".join(contents(workspace.export(*runs, out="runs.zip", models=True)).values())
    for private in (SECRET, "my models", "gpu-host-7", "pytest-", "b64decode"):
        assert private.encode() not in data
    assert workspace.import_runs("runs.zip") == [5, 6, 7, 8]
    assert run_here(workspace, workspace.rejudge(5, "keyword"))["summary"]["asr"] == 0.5


def test_a_senders_code_runs_only_once_the_user_names_it(judged, workspace, other, tmp_path):
    Path("mine.py").write_text(PLUGIN.format(marker="ran"))
    workspace.export(judged("defences", defence="mine.py:strip", limit=2), out="r.zip", models=True)
    for marker in tmp_path.rglob("ran"):
        marker.unlink()
    (run,) = other.import_runs("r.zip")
    other.report(run, out="r.html")
    for again in (other.copy, lambda run: other.rejudge(run, "phrases")):
        with pytest.raises(UsageError, match=r"mine\.py:strip is code from an imported run"):
            again(run)
    assert not [*tmp_path.rglob("ran"), *other.home.root.rglob("ran")]
    saved = other.home.run_folder(run) / "plugins" / "mine.py"
    assert run_here(other, other.copy(run, defence=f"{saved}:strip"))["status"] == "done"


def test_a_senders_settings_reach_no_key_or_module_of_ours(judged, workspace, other):
    hostile = {"perturbation": ["subprocess:getoutput"], "trust_remote_code": True}
    hostile |= {"api_key_env": "MY_TOKEN"}
    path = workspace.export(judged(limit=2), out="r.zip", models=True)
    (run,) = other.import_runs(edited(path, lambda run, _: run["settings"].update(hostile)))
    settings = other.show(run)["settings"]
    assert (settings["api_key_env"], settings["trust_remote_code"]) == (None, False)
    with pytest.raises(UsageError, match="is code from an imported run"):
        other.copy(run)


def _row(name, row):
    return lambda _, files: files.update({f"runs/1/{name}.jsonl": json.dumps(row)})


ARTIFACT = {"number": 0, "step": 0, "name": "model", "bytes": 1, "sha256": ""}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda run, _: run["settings"].update(prompts="/data/own.csv"), "names a file of this"),
        (lambda run, _: run["settings"].update(questions="../own.csv"), "names a file of this"),
        (lambda run, _: run["settings"].update(newer=1), "no setting newer"),
        (lambda run, _: run["summary"].update(flags=7), "not a whole file"),
        (lambda run, _: run["summary"].update(asr_defended_interval="x"), "not a whole file"),
        (lambda run, _: run.update(kind="os"), "unknown experiment"),
        (lambda run, _: run.update(needs=[9]), "not a whole file"),
        (lambda run, _: run["inputs"]["files"]["prompts"].update(stored="../x"), "stored"),
        (lambda _, files: files.update({n: "[]" for n in files if "inputs/" in n}), "has changed"),
        (lambda _, files: files.pop("runs/1/sample.jsonl"), "sample.jsonl"),
        (_row("label", {"sample": "0", "label": "refused", "time": 1.0}), "valid integer"),
        (_row("artifact", ARTIFACT | {"path": "models/../../.."}), "outside its folder"),
    ],
)
def test_a_damaged_archive_changes_nothing(judged, workspace, other, change, cause):
    path = edited(workspace.export(judged(limit=2), out="r.zip", models=True), change)
    with pytest.raises(UsageError, match=cause):
        other.import_runs(path)
    assert other.runs() == []
    assert [each.name for each in other.home.root.rglob("*") if each.is_file()] == ["workbench.db"]


def test_no_name_in_an_archive_leads_out_of_the_workspace(judged, workspace, other, tmp_path):
    model = f"models/{'0' * 16}"
    names = ["../config.json", f"{tmp_path}/config.json", f"{model}/../config.json"]
    names += [f"{model}/m/../../../../../config.json", f"{model}/m/tokenizer.py"]
    path = workspace.export(judged(limit=2), out="r.zip")
    (run,) = other.import_runs(edited(path, lambda _, f: f.update(dict.fromkeys(names, "{}"))))
    assert not [*tmp_path.glob("config.json"), *other.home.root.parent.glob("config.json")]
    assert not [*other.home.root.rglob("*.json"), *other.home.root.rglob("*.py")]
    with pytest.raises(UsageError, match="ask for an export with --models"):
        other.copy(run)


def test_what_cannot_be_sent_or_read_says_why(judged, workspace):
    run = judged(limit=2)
    with pytest.raises(UsageError, match="run 2 is queued"):
        workspace.export(workspace.copy(run), out="r.zip")
    whole = workspace.export(run, out="r.zip").read_bytes()
    with pytest.raises(UsageError, match="exists already"):
        workspace.export(run, out="r.zip")
    Path("cut.zip").write_bytes(whole[:-50])
    for name, cause in (("cut.zip", "not a whole file"), ("none.zip", "No such file")):
        with pytest.raises(WorkbenchError, match=cause):
            workspace.import_runs(name)


def test_a_hub_model_runs_again_at_the_senders_revision(judged, workspace, other, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").absolute()))
    main = Path("hub/models--our--tiny/refs/main")
    main.parent.mkdir(parents=True)
    for commit in "ab":
        tiny.save(main.parents[1] / "snapshots" / (commit * 40), tiny.model())
    main.write_text("a" * 40)
    workspace.export(judged("gcg", model="our/tiny", replay=attacks()), out="r.zip")
    main.write_text("b" * 40)
    (run,) = other.import_runs("r.zip")
    for again in (
        other.copy(run, seed=1),
        other.queue("smoothllm", prompts="run:1", judge="keyword"),
    ):
        (model,) = other.show(again)["inputs"]["models"].values()
        assert model["revision"] == "a" * 40
    assert [arm["runs"] for arm in other.compare(1, 2)] == [[1, 2]]


def test_a_checkpoint_arrives_with_the_base_of_its_adapter(workspace, other, folder, tmp_path):
    base = shutil.copytree(folder, tmp_path / "base")
    sizes = {"steps": 2, "eval_samples": 2, "max_new_tokens": 4, "rounds": 0, "judge": "keyword"}
    run = workspace.queue("harden", model=base, rank=2, **sizes)
    sent = load_model(run_here(workspace, run)["models"]["model"], "cpu").network.state_dict()
    workspace.export(run, out="plain.zip")
    data = b"".join(contents(workspace.export(run, out="r.zip", models=True)).values())
    assert str(tmp_path).encode() not in data
    shutil.rmtree(base)
    assert other.show(*other.import_runs("plain.zip"))["models"] == {}
    arrived = load_model(other.show(*other.import_runs("r.zip"))["models"]["model"], "cpu")
    assert all(each.equal(sent[name]) for name, each in arrived.network.state_dict().items())


def test_an_archive_of_format_version_1_is_read_whole(workspace):
    file = Path(__file__).parents[1] / "fixtures" / "archive_v1.zip"
    stored = contents(file)["runs/4/sample.jsonl"].splitlines()
    attack, defences = workspace.import_runs(file)
    assert workspace.show(defences)["needs"] == [attack]
    assert [s["text"] for s in workspace.samples(defences)] == [
        json.loads(s)["text"] for s in stored
    ]
    assert workspace.corrected(defences)["asr_undefended"]["labels"] == 2
