"""A folder on this machine, over SSH or in S3, reached through rclone."""

import json
import os
import posixpath
import re
import shlex
import shutil
import subprocess
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from vintagelm.errors import UserError, require

OLDEST_RCLONE = (1, 66)
NOT_FOUND = 3  # rclone's exit status for a folder that does not exist
HOST = r"(?:\w[\w.-]*@)?\w[\w.-]*"
# A dead connection is given up within a minute. Trying again is the caller's business.
OPTIONS = ["--contimeout=20s", "--timeout=60s", "--retries=1", "--low-level-retries=3", "--ask-password=false"]
OPTIONS += ["--checkers=4", "--copy-links"]  # sshd turns away more than ten logins at once
SSH_OPTIONS = ["-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o", "ServerAliveInterval=20"]


class TransferError(UserError):
    """A failure that may pass, as when a connection drops."""


@dataclass(frozen=True)
class Place:
    name: str  # as the user gave it
    remote: str  # what rclone puts before the path; nothing on this machine
    path: str

    @classmethod
    def parse(cls, name: str) -> "Place":
        if match := re.fullmatch(r"s3://([\w.-]+(?:/.*)?)", name):
            endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
            service = f"provider=Other,endpoint={_quoted(endpoint)}" if endpoint else "provider=AWS"
            return cls(name, f":s3,env_auth,no_check_bucket,{service}:", match[1])
        if match := re.fullmatch(r"rclone://(\w[\w.-]*)/(.*)", name):
            return cls(name, f"{match[1]}:", match[2])
        match = re.fullmatch(rf"ssh://(?P<host>{HOST})(?::(?P<port>\d+))?(?P<path>/.*)", name)
        if match := match or re.fullmatch(rf"(?P<host>{HOST}):(?!//)(?P<port>)(?P<path>.*)", name):
            # The user's own ssh, with its keys and known hosts: rclone's built-in one trusts any server.
            port = ["-p", match["port"]] if match["port"] else []
            words = [*shlex.split(os.environ.get("VINTAGELM_SSH", "ssh")), *SSH_OPTIONS, *port, match["host"]]
            remote = f":sftp,shell_type=unix,hashes=md5,ssh={_quoted(' '.join(map(_quoted, words)))}:"
            return cls(name, remote, re.sub(r"^/?~(/|$)", "", match["path"]))
        require(  # the name is not repeated, since it may hold a password
            name and not re.match(r"[^/]*:", name),
            "A place is a local path, HOST:PATH, ssh://USER@HOST:PORT/PATH, s3://BUCKET/PATH or rclone://REMOTE/PATH, "
            "with no password in it. Begin a local path that has a colon with ./",
        )
        return cls.local(Path(name))

    @classmethod
    def local(cls, path: Path) -> "Place":
        return cls(str(path), "", str(path.expanduser().resolve()))

    def __truediv__(self, part: str) -> "Place":
        path = posixpath.normpath(posixpath.join(self.path, part))
        return replace(self, name=posixpath.join(self.name, part), path=path)

    @property
    def address(self) -> str:
        return self.remote + self.path

    def files(self) -> dict[str, int]:
        """Sizes by relative path, without what is hidden or still being written, and without W&B's cache."""
        skipped = [f"--exclude={pattern}" for pattern in (".*", ".*/**", "*.partial", "wandb/**")]
        listing = _rclone("lsjson", "-R", "--files-only", "--no-modtime", "--no-mimetype", *skipped, self.address)
        return {entry["Path"]: entry["Size"] for entry in json.loads(listing.stdout if listing.ok else "[]")}

    def fetch(self, names: Collection[str], folder: Path) -> None:
        """Those of these small files that exist, even while they grow."""
        folder.mkdir()
        if self.remote:
            self.copy(names, Place.local(folder), "--ignore-size", "--ignore-checksum")
            return
        for name in names:
            if Path(self.path, name).is_file():
                shutil.copyfile(Path(self.path, name), folder / name)

    def copy(self, names: Collection[str], to: "Place", *options: str) -> int:
        """Each file that differs is checked against its MD5 before it takes its name. Returns how many were sent."""
        return self._transfer("copy", names, to, *options)

    def move(self, names: Collection[str], to: "Place") -> None:
        self._transfer("move", names, to)

    def _transfer(self, verb: str, names: Collection[str], to: "Place", *options: str) -> int:
        if not names:
            return 0
        options = (*options, "--no-traverse", "--files-from-raw=-")
        log = _rclone(verb, self.address, to.address, *options, text="".join(f"{name}\n" for name in names)).log
        return sum(bool(re.match(r"(Multi-thread )?Copied", line["msg"])) for line in log)


@dataclass(frozen=True)
class _Answer:
    ok: bool
    stdout: str
    log: list[dict[str, str]]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _rclone(*arguments: str, text: str = "") -> _Answer:
    command = [_program(), *arguments, *OPTIONS, "--use-json-log", "--log-level=INFO", "--stats=0"]
    done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="replace")
    lines = done.stderr.splitlines()
    log = [json.loads(line) for line in lines if line.startswith("{")]
    if done.returncode not in (0, NOT_FOUND):
        errors = [line["msg"] for line in log if line["level"] in ("error", "critical")]
        causes = [*errors, *(line["msg"] for line in reversed(log)), *lines, f"status {done.returncode}"]
        cause = re.sub(r'(?s)^Failed to create file system for ".*": ', "", causes[0].strip())
        hint = " Check that ssh logs in there with no question asked." * ("initialise SFTP" in cause)
        raise TransferError(f"rclone failed: {cause.rstrip('.')}.{hint}")
    return _Answer(done.returncode == 0, done.stdout, log)


@cache
def _program() -> str:
    path = shutil.which("rclone")
    said = subprocess.run([path, "version"], capture_output=True, text=True).stdout if path else ""
    require(
        tuple(map(int, re.findall(r"\d+", said)[:2])) >= OLDEST_RCLONE,
        f"This needs rclone {'.'.join(map(str, OLDEST_RCLONE))} or newer. Install it from https://rclone.org/install/ "
        "or with `conda install -c conda-forge rclone`.",
    )
    return str(path)
