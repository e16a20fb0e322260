import csv
import hashlib
import io
import json
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.data import downloads
from jobs.data.corpora import read_corpus, shuffled, split, varied
from workbench import UsageError, WorkbenchError

LINES = [
    'A sign says "open", so we go in.',
    "Two cups; one saucer",
    '"Tea," she said, "is ready."',
    "A café, a bench, a tree.",
    *(f"There are {n} birds on the wire ." for n in range(2, 10)),
]
TEXT = "\n".join(LINES) + "\n"


def as_csv(rows, **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows(rows)
    return out.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_corpus(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", TEXT),
        ("a.txt", TEXT.encode("cp1252")),
        ("a.md", "".join(f"- {line}\n" for line in LINES)),
        ("a", "\ufeff" + TEXT.replace("\n", " \r\n\r\n").replace(" birds", "\u00a0 birds")),
        ("a.csv", as_csv([["Text"], *([line] for line in LINES)])),
        ("a.csv", as_csv([line] for line in LINES)),
        ("a.csv", as_csv([["Captions, May"], [], ["id", "caption"], *enumerate(LINES)])),
        ("a.csv", as_csv([["", "sentence"], *enumerate(LINES)], delimiter=";")),
        ("a.tsv", as_csv([["title", "text"], *enumerate(LINES)], delimiter="\t")),
        ("a.jsonl", "".join(json.dumps({"id": 1, "text": line}) + "\r\n" for line in LINES)),
        ("a.jsonl", "\n".join(json.dumps({"story": line}) for line in LINES)),
        ("a.json", json.dumps(LINES)),
        ("a.json", json.dumps([{"captions": LINES[:5]}, {"captions": LINES[5:]}])),
    ],
)
def test_a_corpus_reads_the_same_however_it_was_saved(name, content, read):
    assert read(name, content).lines == LINES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "empty"),
        ("a.txt", "the same\n" * 50, "too small to split"),
        ("a.txt", TEXT + "word " * 3000, "line 13: 14,999 characters"),
        ("a.csv", "id\n" + "\n".join(map(str, range(20))), "no words"),
        ("a.txt", bytes(range(256)), "not text"),
        ("a.csv", "caption,review\n" + "a,b\n" * 12, "both caption and review"),
        ("a.jsonl", '{"first": "a", "second": "b"}\n' * 12, "first, second"),
        ("a.jsonl", '{"text": {"en": "a"}}\n' * 12, "should be text"),
    ],
)
def test_a_bad_corpus_is_refused_when_queued(name, content, message, workspace, tmp_path):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(UsageError, match=message):
        workspace.queue("dpgan", corpus=name)
    assert not workspace.runs()


def test_a_missing_corpus_is_refused_when_queued(workspace):
    with pytest.raises(UsageError, match=r"nowhere\.txt"):
        workspace.queue("dpgan", corpus="nowhere.txt")


texts = st.lists(st.text("abAB ", min_size=1, max_size=5), min_size=2, max_size=40)


@given(texts, st.floats(0.01, 0.99), st.randoms())
def test_a_split_loses_no_line_and_parts_no_copies(lines, share, rng):
    lines = [*lines, "one", "two"]
    training, held_out = split(lines, share)
    assert training and held_out and sorted(training + held_out) == sorted(lines)
    plain = [{tuple(line.lower().split()) for line in side} for side in (training, held_out)]
    assert not plain[0] & plain[1]
    assert split(rng.sample(lines, len(lines)), share) == (training, held_out)
    assert shuffled(lines) == held_out + training


def test_the_papers_variations():
    assert varied(["a cat sits", "cats"], "drop-first") == ["cat sits", "cats"]
    assert varied(["a cat sits", "cats"], "rotate") == ["cat sits a", "cats"]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a server on loopback gives as `coco`."""
    file = tmp_path / "served" / "image_coco.txt"
    file.parent.mkdir()
    file.write_text(TEXT)
    handler = partial(SimpleHTTPRequestHandler, directory=file.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv(downloads.MIRROR, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        published = downloads.Published(file.name, hashlib.sha256(file.read_bytes()).hexdigest())
        monkeypatch.setitem(downloads.NAMED, "coco", published)
        yield file
        server.shutdown()


def test_a_named_corpus_is_downloaded_once_and_again_if_its_copy_is_damaged(served):
    assert read_corpus("coco").lines == LINES
    downloads.cached("coco").write_text(TEXT[:-9])
    assert read_corpus("coco").lines == LINES
    served.unlink()
    assert read_corpus("coco").lines == LINES


def test_a_wrong_or_failed_download_leaves_nothing_behind(served):
    served.write_text(TEXT + "another line")
    with pytest.raises(WorkbenchError, match="its hash differs"):
        read_corpus("coco")
    served.unlink()
    with pytest.raises(WorkbenchError, match=r"could not be downloaded .* save it as"):
        read_corpus("coco")
    assert not downloads.cached("coco").exists()


def test_a_short_hash_is_the_one_that_git_gives():
    digest = subprocess.check_output(["git", "hash-object", "--stdin"], input=TEXT.encode())
    assert downloads.Published("", digest.decode().strip()).matches(TEXT.encode())
