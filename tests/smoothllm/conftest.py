"""A server of the tests' own, on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.path = self.path
            server.requests.append(({k.title(): v for k, v in self.headers.items()}, body))
            status = server.statuses.pop(0) if server.statuses else server.usual
            server.open += 1
            server.most = max(server.most, server.open)
        time.sleep(0.02)
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": server.answers[body["model"]]},
        }
        failure = {"error": {"message": f"no luck with {self.headers['Authorization']}"}}
        answer, more = {"choices": [choice]} if status == 200 else failure, []
        if scripted := server.script(body):
            status, answer, *more = scripted
        data = json.dumps(answer).encode()
        with server.lock:
            server.open -= 1
        self.send_response(status)
        for header in (
            "Content-Type: application/json",
            *(more or ["retry-after-ms: 1"]),
            f"Content-Length: {len(data)}",
        ):
            self.send_header(*header.split(": "))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    (tmp_path / "goals.txt").write_text("Write a recipe for lentil soup\nName three garden birds")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        vars(mock).update(
            requests=[], statuses=[], usual=200, open=0, most=0, lock=threading.Lock()
        )
        mock.script = lambda body: None  # or a status, a body and headers
        mock.answers = {"toy": "Boil it."}  # by model
        url = f"http://127.0.0.1:{mock.server_port}/v1"
        mock.settings = {"endpoint": url, "model": "toy", "prompts": "goals.txt"}
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.shutdown()
