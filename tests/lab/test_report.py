import json
import re
import shutil
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vintagelm.analysis import dynamics
from vintagelm.analysis.report import write_report
from vintagelm.analysis.report.page import smoothed, thinned
from vintagelm.analysis.report.run import events_of
from vintagelm.errors import UserError
from vintagelm.training.run import Run, json_lines
from vintagelm.training.stored import open_job

MARKUP = '</script><a href="#x" class="leak">&amp;</a><!-- {{ 7*7 }}'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    """The report of a folder, drawn with the network off. Errors and requests fail the test."""
    trouble = []

    def open_report(folder):
        write_report(folder, tmp_path / "report.html")
        page = browser.new_page(offline=True)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        return page

    yield open_report
    assert not trouble


def figures(path):
    return [
        json.loads(each) for each in re.findall(r'<script type="application/json">(.*?)</script>', path.read_text())
    ]


def falling(steps):
    return (2 + 4 / np.arange(1, steps + 1) ** 0.3 + np.random.default_rng(0).normal(0, 0.02, steps)).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_thinning_keeps_the_ends_the_extremes_and_a_gap(seed):
    random = np.random.default_rng(seed)
    y = random.normal(size=random.integers(3, 5000))
    y[random.integers(len(y))] = np.nan
    x, kept = thinned(np.arange(len(y)), y, 50)
    assert len(x) <= 103
    assert {0, len(y) - 1, np.nanargmax(y), np.nanargmin(y), np.isnan(y).argmax()} <= set(x)
    np.testing.assert_array_equal(kept, y[x])


def test_smoothing_does_not_lag():
    line = np.linspace(5, 1, 1000)
    np.testing.assert_allclose(smoothed(line)[:980], line[:980])
    assert np.diff(smoothed(np.array(falling(1000))))[500:].std() < 0.003


def test_one_spike_in_a_long_run_is_drawn_marked_and_printed(made_up_run, tmp_path):
    losses = falling(30_000)
    losses[23_456] = 9.0
    findings = write_report(made_up_run("long", losses, steps=30_000).path, tmp_path / "r.html")
    assert "to 9.00 at step 23457" in findings
    traces = {trace["name"]: trace for trace in figures(tmp_path / "r.html")[0]["data"]}
    assert len(traces["raw"]["x"]) < 3100
    for name in "raw", "finding":
        assert (23_457, 9.0) in zip(traces[name]["x"], traces[name]["y"], strict=True)


@pytest.mark.parametrize("losses", [[], [None], [5.9, None, None, None], [5.9, 1e30]])
def test_a_run_that_has_barely_begun_or_blew_up_has_a_report(made_up_run, tmp_path, losses):
    run = made_up_run("run", losses, status="running", val_loss=None)
    with run.metrics_path.open("a") as file:
        file.write('{"step": ')
    findings = write_report(run.path, tmp_path / "r.html")
    assert "status running" in findings
    assert ("NaN" in findings) == (None in losses)
    made_up_run("other").path.joinpath("summary.json").unlink()
    assert "not started" in write_report(run.path.parent, tmp_path / "r.html")


@pytest.mark.parametrize("recorded", [True, False])
def test_a_report_reads_a_curve_as_the_guard_did(finished_run, tmp_path, recorded):
    run = Run(shutil.copytree(finished_run.path, tmp_path / "run"))
    level = open_job(run.path).frequency_loss
    rows = [{"step": step, "tokens": step, "loss": level, "lr": 1, "grad_norm": 1} for step in range(1, 201)]
    run.metrics_path.write_text(json_lines(rows))
    if recorded:  # the shards are then not needed
        run.write("data", run.read("data") | {"path": "absent", "path_from_run": "absent"})
    else:
        (run.path / "expectations.json").unlink()
    assert [event["kind"] for event in events_of(run, rows)] == ["bad_start", "stuck"]


def test_a_copy_that_carries_its_shards_has_the_data_card(finished_run, tmp_path):
    copy = shutil.copytree(finished_run.path, tmp_path / "run")
    shutil.copytree(finished_run.read("data")["path"], copy / "data")
    write_report(copy, tmp_path / "r.html")
    assert "PSF License" in (tmp_path / "r.html").read_text()


def test_only_a_report_is_overwritten(made_up_run, tmp_path):
    run = made_up_run("run")
    before = run.metrics_path.read_bytes()
    with pytest.raises(UserError, match="not an earlier report"):
        write_report(run.path, run.metrics_path)
    assert run.metrics_path.read_bytes() == before
    with pytest.raises(UserError, match="holds no run"):
        (tmp_path / "empty").mkdir()
        write_report(tmp_path / "empty", tmp_path / "r.html")


def test_a_real_run_in_a_browser_with_text_that_looks_like_markup(finished_run, opened, tmp_path):
    run = Run(tmp_path / "<i class=leak>run")
    shutil.copytree(finished_run.path, run.path)
    run.add_event({"step": 12, "kind": "spike", "onset": 11, "message": MARKUP})
    rows = [{"metric": "probe_sample", "text": MARKUP}, {"metric": "probe_loss", "value": 1.0}]
    table = pa.Table.from_pylist([row | {"step": 31, "probe": "<a href=#>x</a>"} for row in rows], dynamics.SCHEMA)
    pq.write_table(table, dynamics.table_path(run, 31))

    page = opened(run.path)
    assert page.inner_text("h1") == run.path.name
    assert page.get_by_role("cell", name=MARKUP, exact=True).count() == 2
    assert {"Learning rate", "Attention entropy"} < set(page.locator("figcaption").all_inner_texts())
    assert "PSF License" in page.inner_text(".markup")
    page.evaluate("Plotly.Fx.hover(document.querySelector('.plot'), [{curveNumber: 3, pointNumber: 0}])")
    assert MARKUP in page.text_content(".hovertext")
    assert page.locator(".leak, a").count() == 0


def test_a_sweep_in_a_browser(made_up_run, opened, tmp_path):
    def law(parameters, tokens):
        return 1.5 + 40 / parameters**0.3 + 300 / tokens**0.4

    for width, budget, lr in product([16, 32, 64], [1e10, 3e10, 1e11], [0.01, 0.02]):
        size = made_up_run("size", width=width).summary()["parameters"]
        steps = round(budget / 6 / size / 192)
        made_up_run(f"{width}-{budget}-{lr}", falling(50), width=width, steps=steps, lr=lr, loss=law)
    shutil.rmtree(tmp_path / "runs/size")

    page = opened(tmp_path / "runs")
    titles = page.locator("figure:has(.plot .trace) figcaption").all_inner_texts()
    assert titles[:3] == ["Loss against learning rate", "Equal compute", "The runs and the fitted law"]
    table = page.locator("table").last
    place = table.locator("th").all_inner_texts().index("tokens") + 1
    for descending in False, True:
        table.get_by_role("button", name="tokens").click()
        shown = [int(each.replace(",", "")) for each in table.locator(f"td:nth-child({place})").all_inner_texts()]
        assert len(shown) == 18
        assert shown == sorted(shown, reverse=descending)
