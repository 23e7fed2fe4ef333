import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from vintagelm.analysis.judging import endpoint
from vintagelm.analysis.judging.packets import FIELDS, Comparison, arrange
from vintagelm.cli import main


class Judge(BaseHTTPRequestHandler):
    """Follows `server.script`, a status or a text for each request, and then answers well."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (message,) = body["messages"]
        ids = re.findall(r"## Pair (\w+)", message["content"])
        self.server.seen.append((self.path, self.headers["Authorization"], ids))
        verdicts = [{"pair": each, **dict.fromkeys(FIELDS, 1), "preferred": "A"} for each in ids]
        step = self.server.script.pop(0) if self.server.script else 200
        content = json.dumps(verdicts[1:] if step == "one short" else verdicts)
        self.send_response(step if isinstance(step, int) else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        good = json.dumps({"choices": [{"message": {"content": content}}]})
        self.wfile.write((good if step in (200, "one short") else f"Bad: {self.headers['Authorization']}").encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", "secret-key\n")
    monkeypatch.setattr(endpoint, "RETRIES", endpoint.RETRIES.new(backoff_factor=0))
    Comparison({"models": ["x", "y"], "show_placeholders": False}, arrange([[["a", "b"]] * 3] * 10)).save(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Judge) as server:
        server.seen, server.script = [], []

        def ask(*flags):
            url = f"http://127.0.0.1:{server.server_port}/v1/"
            with pytest.raises(SystemExit) as ending:
                main(["judge", "ask", str(tmp_path), "--endpoint", url, "--model", "m", *flags])
            return ending.value.code

        server.ask = ask
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_busy_answers_are_retried_and_nothing_is_bought_twice(server, tmp_path):
    server.script = [429, 503]
    assert (server.ask(), server.ask(), len(server.seen)) == (0, 0, 5)
    assert {seen[:2] for seen in server.seen} == {("/v1/chat/completions", "Bearer secret-key")}
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "verdicts by m" in server.ask("--model", "other")


@pytest.mark.parametrize(
    ("script", "said"), [([401], "401"), ([307], "307"), ([500] * 7, "500"), (["html"], "no chat")]
)
def test_a_failure_keeps_the_replies_and_hides_the_key(server, script, said):
    server.script = [200, *script]
    message = server.ask()
    assert said in message and "secret" not in message
    server.seen.clear()
    assert (server.ask(), len(server.seen)) == (0, 2)


def test_only_missing_verdicts_are_asked_again_and_only_on_request(server):
    server.script = ["one short"]
    assert (server.ask(), server.ask(), len(server.seen)) == (3, 3, 3)
    assert server.ask("--again") == 0
    assert [ids for _, _, ids in server.seen[3:]] == [server.seen[0][2][:1]]


def test_a_bad_address_is_refused_before_any_request(server):
    for url in (f"127.0.0.1:{server.server_port}", f"http://me:hidden@127.0.0.1:{server.server_port}/v1"):
        message = server.ask("--endpoint", url)
        assert "--endpoint" in message and "hidden" not in message
    assert not server.seen
