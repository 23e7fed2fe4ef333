"""One HTML file about a run or a sweep, which needs nothing else to open."""

from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from vintagelm.analysis.report.page import Page
from vintagelm.analysis.report.run import run_page
from vintagelm.analysis.report.sweep import sweep_page
from vintagelm.analysis.scaling_runs import read_trials
from vintagelm.analysis.tables import number
from vintagelm.errors import require
from vintagelm.files import write_text

MARK = '<!doctype html><meta name="generator" content="vintagelm report">'


def write_report(folder: Path, target: Path) -> str:
    """Returns the main findings."""
    if target.exists():
        with target.open("rb") as file:
            ours = file.read(len(MARK)) == MARK.encode()
        require(ours, f"{target} exists and is not an earlier report. Give another --out.")
    trials = read_trials(folder)
    page = run_page(trials[0]) if len(trials) == 1 else sweep_page(folder, trials)
    write_text(target, MARK + _html(page))
    return page.findings


def _html(page: Page) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["number"] = number
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    template = environment.from_string((files(__name__) / "page.html").read_text("utf-8"))
    return template.render(page=page, plotly=(files("plotly") / "package_data/plotly.min.js").read_text("utf-8"))
