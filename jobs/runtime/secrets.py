"""Keeping tokens, keys and passwords out of whatever is stored or printed."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|KEY|APIKEY|SECRET|PASSWORD|PGPASSWORD)($|_)")
_URL_PASSWORD = re.compile(r"(://[^:/@\s]*:)([^/\s]+)(?=@)|([?&\s]password=)([^&\s]+)")
_KEY = re.compile(r"\b(hf_[A-Za-z0-9]{20,}|sk-[\w*-]{16,})|(?<=Bearer )[\w.~+/=-]{8,}")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.upper().replace("-", "_")))


def known(also: Iterable[str | None] = ()) -> set[str]:
    """The values of variables that are named like a secret or in `also`, and URLs' passwords."""
    named = set(also)
    secrets = set()
    for name, value in os.environ.items():
        if name in named or (_SECRET_NAME.search(name) and len(value) >= 8):
            secrets.add(value)
        for found in _URL_PASSWORD.finditer(value):
            password = found[2] or found[4]
            secrets |= {password, unquote(password)} if len(password) >= 6 else set()
    return secrets - {""}


def redact(text: str, also: Iterable[str | None] = ()) -> str:
    """Hide the `known` secrets, and what looks like one."""
    for secret in sorted(known(also), key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    text = _URL_PASSWORD.sub(lambda found: (found[1] or found[3]) + HIDDEN, text)
    return _KEY.sub(HIDDEN, text)
