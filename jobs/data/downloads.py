"""The public corpora that go by a name. Each is fetched once, and checked against its hash."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from jobs.errors import WorkbenchError
from jobs.files import atomic_write

MIRROR = "WORKBENCH_CORPUS_URL"
# The repository of the Stochastic Parrots paper, at one commit.
URL = (
    "https://raw.githubusercontent.com/8a3539f168fd077097ea473cc8a9c093/gpt_bert_gan/"
    "4c2ede6253bc8211521a2a06f0b0aa91beaeab83/src/dataset/"
)


@dataclass(frozen=True)
class Published:
    path: str
    digest: str  # SHA-256, or the shorter id that git gives a file

    def matches(self, data: bytes) -> bool:
        if len(self.digest) == 40:
            return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest() == self.digest
        return hashlib.sha256(data).hexdigest() == self.digest


NAMED = {
    "coco": Published(
        "image_coco.txt", "2c0fd1f0f43aac6a9dc3926a535516ccf395de535e15ac1fd17cd569420736f5"
    ),
    "coco-test": Published(
        "testdata/image_coco_test.txt",
        "72e25c9fb4d2cd43182ac602c92f6ffc377762147f9709572943b0b09174bcae",
    ),
    "emnlp-news": Published("emnlp_news.txt", "538653e5f946b6f76e2b729c5aaa7507152354a3"),
    "emnlp-news-test": Published(
        "testdata/emnlp_news_test.txt",
        "03c646d08f766f4140443db4419b1f0ee292bc0db514208873e9f2e166b95bd2",
    ),
}


def cached(name: str) -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("adversarial-workbench") / "corpora" / Path(NAMED[name].path).name


def fetch(name: str) -> Path:
    from http.client import HTTPException
    from urllib.request import urlopen

    published, path = NAMED[name], cached(name)
    if path.is_file() and published.matches(path.read_bytes()):
        return path
    url = f"{os.environ.get(MIRROR, URL).rstrip('/')}/{published.path}"
    try:
        with urlopen(url, timeout=20) as response:
            data = response.read()
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        raise WorkbenchError(
            f"{name} could not be downloaded ({reason}): fetch {url} elsewhere, "
            f"and save it as {path}"
        ) from None
    if not published.matches(data):
        raise WorkbenchError(f"{url} is not the published {name}: its hash differs")
    atomic_write(path, lambda partial: partial.write_bytes(data))
    return path
