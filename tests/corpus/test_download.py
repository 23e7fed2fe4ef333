import hashlib
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from corpus.samples import paragraph, put, session, texts, vintage

from vintagelm.corpus.config import Download
from vintagelm.errors import UserError

PAPER = session(map(paragraph, range(700))).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        version = f'"{hashlib.sha256(server.content).hexdigest()}"'
        resumes = server.ranges and self.headers["Range"] and self.headers["If-Range"] == version
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        server.starts.append(start)
        self.send_response(404 if "absent" in self.path else 206 if resumes else 200)
        self.send_header("Content-Length", str(len(server.content) - start))
        self.send_header("Content-Type", "text/html" if "moved" in self.path else "application/xml")
        self.send_header("ETag", version)
        self.end_headers()
        self.wfile.write(server.content[start : server.breaks_at])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.breaks_at, server.ranges, server.starts = PAPER, None, True, []
        server.handle_error = lambda *arguments: None  # the client hangs up after a look at the headers
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(root, server, *paths, sha256=None):
    address = f"http://127.0.0.1:{server.server_port}"
    files = tuple(
        Download(file=f"1850010{n}.xml", url=f"{address}/{path}", sha256=sha256) for n, path in enumerate(paths)
    )
    return vintage(root, "oldbailey", downloads={"oldbailey": files})


def test_a_source_is_announced_fetched_verified_and_fetched_once(tmp_path, server, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("vintagelm"), "propagate", True)
    with caplog.at_level(logging.INFO, "vintagelm"):
        corpus = fetch(tmp_path, server, "a", sha256=hashlib.sha256(PAPER).hexdigest())
    assert f"{round(len(PAPER) / 1000)}kB" in caplog.text
    assert list(texts(corpus)) == ["oldbailey/18500100"]
    server.starts.clear()
    assert fetch(tmp_path, server, "a") == corpus
    assert not server.starts


@pytest.mark.parametrize("change", [None, "new version", "no ranges"])
def test_a_broken_download_resumes_if_it_safely_can(tmp_path, server, change):
    server.breaks_at = 150_000
    with pytest.raises(UserError, match="Run the command again"):
        fetch(tmp_path, server, "a")
    server.breaks_at, server.ranges = None, change != "no ranges"
    server.content = PAPER.replace(b"morning", b"evening") if change == "new version" else PAPER
    fetch(tmp_path, server, "a")
    assert [path.read_bytes() for path in (tmp_path / "raw/oldbailey").iterdir()] == [server.content]
    assert (server.starts[-1] > 0) == (change is None)


def test_a_folder_whose_download_stopped_between_files_is_not_taken_as_complete(tmp_path, server):
    put(tmp_path / "raw/oldbailey/18500100.xml", PAPER)
    put(tmp_path / "raw/oldbailey/.downloading", "")
    fetch(tmp_path, server, "a", "b")
    assert (tmp_path / "raw/oldbailey/18500101.xml").read_bytes() == PAPER


def test_fetching_one_file_by_hand_as_the_error_says_does_not_end_the_download(tmp_path, server):
    with pytest.raises(UserError, match=r"save it as .*18500100\.xml"):
        fetch(tmp_path, server, "absent", "absent")
    put(tmp_path / "raw/oldbailey/18500100.xml", PAPER)
    with pytest.raises(UserError, match=r"save it as .*18500101\.xml.*delete .*\.downloading"):
        fetch(tmp_path, server, "absent", "absent")
    (tmp_path / "raw/oldbailey/.downloading").unlink()
    assert "lacked 18500101.xml" in (fetch(tmp_path, server, "absent", "absent") / "card.md").read_text()


@pytest.mark.parametrize(("path", "message"), [("absent", "404"), ("moved", "web page"), ("a", "checksum")])
def test_a_wrong_file_is_never_kept(tmp_path, server, path, message):
    with pytest.raises(UserError, match=rf"{message}.*save it as .*raw/oldbailey/18500100\.xml"):
        fetch(tmp_path, server, path, sha256="0" * 64)
    assert not list(tmp_path.rglob("*.xml*"))


def test_a_manual_download_stops_the_build_and_says_which_file_goes_where(tmp_path):
    downloads = {"ncse": (Download(file="NCSE_v2.zip", page="the library's page"),)}
    with pytest.raises(
        UserError, match=r"NCSE_v2\.zip from the library's page and save it as .*/raw/ncse/NCSE_v2\.zip"
    ):
        vintage(tmp_path, "ncse", downloads=downloads)
