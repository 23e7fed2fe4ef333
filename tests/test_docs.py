"""The manual's commands and links."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from runs import ROOT, vintagelm
from vintagelm.cli._settings import read_settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language=r"\w*"):
    found = (block for page in PAGES for block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S))
    return [code for name, code in found if re.fullmatch(language, name)]


def commands():
    text = "".join(blocks()).replace("\\\n", " ").replace("python train.py", "vintagelm train")
    lines = re.findall(r"^(?:scripts/setup |srun )?vintagelm (.+)", text, re.M)
    return [shlex.split(line, comments=True) for line in dict.fromkeys(lines)]


@pytest.mark.parametrize("words", [each for each in commands() if each[0] in ("train", "prepare")], ids=" ".join)
def test_documented_overrides_are_valid(words):
    local = [word for word in words[1:] if not word.lstrip("+").startswith("hydra")]
    assert read_settings(local)


def test_what_the_manual_does_with_the_quickstart_run(tmp_path, finished_run):
    """A shorter run stands in for it."""
    shutil.copytree(finished_run.path, tmp_path / "runs" / "quickstart")
    chosen = [words for words in commands() if words[1:2] == ["runs/quickstart"] and words[0] != "sync"]
    chosen = [words for words in chosen if "--push" not in words]  # nothing may leave the machine
    assert {"sample", "report"} <= {words[0] for words in chosen}
    for words in chosen:
        done = vintagelm(*words, cwd=tmp_path)
        assert done.returncode == 0, (words, done.stderr)
    [example] = [code for code in blocks("python") if "import api" in code]
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert float(printed.splitlines()[-1]) == finished_run.summary()["val_loss"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
