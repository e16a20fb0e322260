"""Requests to an OpenAI-compatible server: its key, its waits, and the parameters it turns down."""

import logging
import os
import threading
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from jobs.backends.server_protocol import LIMITS, rejected_parameter, retry_after
from jobs.errors import WorkbenchError

log = logging.getLogger(__name__)

OPENAI_HOST, AZURE_DOMAIN = "api.openai.com", ".azure.com"
CLIENT_WAITS = 120  # seconds of Retry-After, beyond which the library gives up


class ChatClient:
    def __init__(self, url: str, key_variable: str | None, retries: int) -> None:
        parts = urlsplit(url)
        official, azure = parts.hostname == OPENAI_HOST, str(parts.hostname).endswith(AZURE_DOMAIN)
        self.hosted, self.retries = official or azure, retries
        self.limit_name = LIMITS[self.hosted]
        self.dropped: set[str] = set()  # parameters that the server has turned down
        self.cancelled = threading.Event()
        # Left to itself, the client would send the user's OpenAI key to any server.
        key_variable = key_variable or ("OPENAI_API_KEY" if official else None)
        if key_variable and not os.environ.get(key_variable):
            raise WorkbenchError(
                f"{key_variable} is not set where the worker runs: export it, "
                "run `workbench worker stop`, and resume this run"
            )
        key = os.environ[key_variable] if key_variable else "none"
        self.headers: dict[str, Any] = {}
        if not official:
            # It would also send the account's headers, and any in this variable, keys and all.
            custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            names = {line.partition(":")[0].strip() for line in custom if ":" in line}
            names |= {"OpenAI-Organization", "OpenAI-Project"}
            self.headers = {n: openai.omit for n in names if n.lower() != "authorization"}
            self.headers["Authorization"] = f"Bearer {key}"
        if azure or parts.query:
            self.headers["api-key"] = key
        self.client = openai.OpenAI(
            base_url=parts._replace(query="").geturl(),
            default_query=dict(parse_qsl(parts.query)),
            api_key=key,
            max_retries=retries,
            timeout=openai.Timeout(900, connect=10),  # a bare number would cover connecting too
        )

    def complete(self, request: dict[str, Any], limit: int, optional: dict[str, Any]) -> Any:
        """The server's answer. An `optional` parameter that it turns down is left out."""
        name, dropped, renamed, waits = self.limit_name, set(self.dropped), False, 0
        while True:
            sent = {key: value for key, value in optional.items() if key not in dropped}
            body = sent | {name: limit} | request
            try:
                completion = self.client.chat.completions.create(
                    model=request["model"], messages=[], extra_body=body, extra_headers=self.headers
                )
            except openai.APIStatusError as error:
                rejected = rejected_parameter(error, [*sent, name])
                if (wait := retry_after(error)) > CLIENT_WAITS and waits < self.retries:
                    log.warning("Waiting %.0f s, as the server asks", wait)
                    waits += 1
                    if self.cancelled.wait(wait):
                        raise
                elif not rejected or (rejected == name and renamed):
                    raise
                elif rejected == name:
                    name, renamed = LIMITS[1 - LIMITS.index(name)], True
                else:
                    dropped.add(rejected)
            else:
                # Only now is it known that the errors were about these, and not about the prompt.
                self.limit_name = name if renamed else self.limit_name
                self.dropped |= dropped
                return completion
