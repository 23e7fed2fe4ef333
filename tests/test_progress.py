"""Progress where there is no terminal."""

import logging
import re

import pytest

from vintagelm import progress


@pytest.mark.parametrize(("seconds", "lines"), [(0, 4), (3600, 0)])
def test_a_log_gets_plain_lines_and_only_from_long_work(monkeypatch, capsys, seconds, lines):
    logged = []
    monkeypatch.setattr(progress, "LOG_SECONDS", seconds)
    monkeypatch.setattr(logging.getLogger(progress.__name__), "info", logged.append)
    assert list(progress.progress("Writing", "abc")) == ["a", "b", "c"]
    assert [re.fullmatch(r"Writing: +\d+% (\d)/3 \[[ -~]+\]", line)[1] for line in logged] == list("0123"[:lines])
    assert capsys.readouterr().err == ""
