"""Sending each packet to a fresh conversation at an OpenAI-compatible endpoint."""

import logging
import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from filelock import FileLock, Timeout
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from vintagelm.analysis.judging.packets import REPLIES, VERSION, Comparison, Pair
from vintagelm.analysis.judging.verdicts import LARGEST_REPLY, read_verdicts, reply_schema
from vintagelm.errors import UserError, require
from vintagelm.files import read_json, write_json, write_text

log = logging.getLogger(__name__)
KEY_VARIABLE = "JUDGE_API_KEY"  # not a vendor's own variable, whose key would go to whichever server is named
TIMEOUTS = 30, 1800  # seconds to connect, and to answer
# A request that was sent and never answered may have been billed, so it is not repeated unasked.
RETRIES = Retry(
    total=6,
    connect=3,
    read=0,
    other=0,
    backoff_factor=1,
    status_forcelist=[408, 429, 500, 502, 503, 529],
    allowed_methods=["POST"],
    raise_on_status=False,
)


class Endpoint:
    def __init__(self, url: str, model: str, json_schema: bool = False) -> None:
        self.key, self.model, self.json_schema = os.environ.get(KEY_VARIABLE, "").strip(), model, json_schema
        try:
            address = urlsplit(url)
        except ValueError as error:
            raise UserError(f"--endpoint is not an address: {error}") from error
        require(address.scheme in ("http", "https") and address.hostname, "--endpoint must start with http(s)://HOST.")
        require("@" not in address.netloc, f"Keep credentials out of --endpoint. Put the key in {KEY_VARIABLE}.")
        require(self.key.isascii() and self.key.isprintable(), f"{KEY_VARIABLE} has a character that no key has.")
        local = address.hostname in ("localhost", "127.0.0.1", "::1")
        require(local or address.scheme == "https" or not self.key, f"{KEY_VARIABLE} is only sent over https.")
        path = address.path.rstrip("/").removesuffix("/chat/completions")
        self.url, self.host = address._replace(path=f"{path}/chat/completions").geturl(), address.netloc
        self.session = requests.Session()
        self.session.trust_env = not local  # no proxy for this machine
        self.session.auth = self._authorise  # which also keeps ~/.netrc out
        self.session.mount(f"{address.scheme}://", HTTPAdapter(max_retries=RETRIES))

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self.key:
            request.headers["Authorization"] = f"Bearer {self.key}"
        return request

    def reply(self, packet: str, pairs: list[Pair]) -> str:
        body: dict[str, Any] = {"model": self.model, "messages": [{"role": "user", "content": packet}]}
        if self.json_schema:
            schema = {"name": "verdicts", "strict": True, "schema": reply_schema(pairs)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        try:
            response = self.session.post(self.url, json=body, timeout=TIMEOUTS, allow_redirects=False)
        except requests.RequestException as error:
            raise self._failure(f"did not answer ({type(error).__name__})") from error
        if response.status_code != 200:
            hint = f" Check {KEY_VARIABLE}." if response.status_code in (401, 403) else ""
            raise self._failure(f"answered {response.status_code}.{hint} It said", response.text)
        try:
            content = response.json()["choices"][0]["message"]["content"] or ""
            if isinstance(content, list):
                content = "\n".join(part.get("text", "") for part in content)
            # Whatever is stored must be readable again as text.
            return content.replace("\0", "").encode(errors="replace")[: LARGEST_REPLY // 2].decode(errors="ignore")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._failure("sent no chat completion, but", response.text) from error

    def _failure(self, what: str, said: str = "") -> UserError:
        said = said.replace(self.key, "[key]") if self.key else said
        quoted = f" {said[:300]!r}" if said else ""
        return UserError(
            f"{self.host} {what}{quoted}. The replies so far are kept; the same command goes on from them."
        )


def ask(folder: Path, endpoint: Endpoint, again: bool = False) -> None:
    """Send the pairs that have no verdict. A packet that has had a reply is only sent `again` on request."""
    comparison, record = Comparison.load(folder), folder / "judge.json"
    try:
        with FileLock(folder / ".lock", timeout=1):
            judge = read_json(record, VERSION)["model"] if record.exists() else endpoint.model
            require(judge == endpoint.model, f"{folder} has verdicts by {judge}. Copy its key.json to a new folder.")
            verdicts, _ = read_verdicts(folder, comparison.pairs)
            for name, pairs in comparison.packets().items():
                open_pairs = [pair for pair in pairs if pair.id not in verdicts]
                attempt = 1
                while (target := folder / REPLIES / f"{name}.{attempt}.txt").exists():
                    attempt += 1
                if open_pairs and (again or attempt == 1):
                    log.info("Sending %s to %s.", name, endpoint.host)
                    write_text(target, endpoint.reply(comparison.render(open_pairs), open_pairs))
                    write_json(record, {"model": endpoint.model}, VERSION)
    except Timeout as error:
        raise UserError(f"Another process is asking for the verdicts of {folder}.") from error
