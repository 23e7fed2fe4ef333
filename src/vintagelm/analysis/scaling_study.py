"""What a set of runs says: the law, the frontier, the best rates and sizes, and the worth of repeats."""

import math
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from statistics import fmean

import numpy as np

from vintagelm.analysis.scaling import REPEATED_FROM, Fit, Law, Point, fit_law, fits_repeats, fresh_tokens
from vintagelm.analysis.scaling_runs import Trial, best_points, common_metric, grouped, read_csv, read_trials, varying
from vintagelm.analysis.tables import Table, number, rounded, text_table
from vintagelm.errors import UserError, require
from vintagelm.tokens.tokenizer import TokenizerConfig

UNITS = {"val_loss": "validation loss", "val_bpb": "bits per byte"}


@dataclass(frozen=True)
class Valley:
    """Loss against one quantity, all else being equal. A run that diverged has an infinite loss."""

    label: str
    losses: dict[float, float]  # in ascending order of the quantity

    @property
    def best(self) -> float:
        return min(self.losses, key=self.losses.__getitem__)

    @property
    def bottom(self) -> float | str:
        """The lowest point of a parabola, on a log axis, through the best run and its neighbours."""
        values, losses = list(self.losses), list(self.losses.values())
        index = values.index(self.best)
        if index in (0, len(values) - 1):
            return "may be higher" if index else "may be lower"
        around = slice(index - 1, index + 2)
        if math.inf in losses[around]:
            return "next to a diverged run"
        curvature, slope, _ = np.polyfit(np.log(values[around]), losses[around], 2)
        return rounded(math.exp(-slope / (2 * curvature)), 2)

    def row(self, quantity: str) -> dict[str, object]:
        best = self.best
        return {"runs": self.label, f"best {quantity}": best, "loss": self.losses[best], "optimum": self.bottom}


@dataclass
class Study:
    metric: str = ""  # the key in a run's summary
    points: list[Point] = field(default_factory=list)
    rates: list[Valley] = field(default_factory=list)
    fit: Fit | None = None
    tokenizer: TokenizerConfig | None = None  # where all the runs had the same
    notes: list[str] = field(default_factory=list)

    @property
    def unit(self) -> str:
        return UNITS.get(self.metric, "loss")

    @property
    def budgets(self) -> list[Valley]:
        """The iso-FLOP curves: three sizes or more within 5% of one budget."""
        groups: list[list[Point]] = []
        for point in sorted(self.points, key=attrgetter("flops")):
            if not groups or point.flops > 1.05 * groups[-1][0].flops:
                groups.append([])
            groups[-1].append(point)
        valleys = []
        for group in groups:
            best = sorted(min(alike, key=attrgetter("loss")) for alike in grouped(group, attrgetter("parameters")))
            valleys.append(Valley(f"{group[0].flops:.2g} FLOPs", {point.parameters: point.loss for point in best}))
        return [valley for valley in valleys if len(valley.losses) >= 3]

    def tables(self) -> dict[str, Table]:
        tables = {
            "Best learning rate": [valley.row("rate") for valley in self.rates],
            "Best size at equal compute": [valley.row("size") for valley in self.budgets],
        }
        if self.fit:
            tables |= _law_tables(self.fit, self.unit)
        return {title: rows for title, rows in tables.items() if rows}

    def require_law_for(self, tokenizer: TokenizerConfig) -> None:
        require(self.fit, " ".join(self.notes))
        ours = self.tokenizer or tokenizer
        same = (ours.kind, ours.path) == (tokenizer.kind, tokenizer.path)
        require(
            same and (ours.vocab_size == tokenizer.vocab_size or ours.kind == "char" or ours.path),
            f"This law holds only for the tokenizer of its runs. Add tokenizer.kind={ours.kind} "
            f"model.vocab_size={ours.vocab_size}{f' tokenizer.path={ours.path}' if ours.path else ''}",
        )

    def text(self) -> str:
        tables = (f"{title}\n{text_table(rows)}" for title, rows in self.tables().items())
        return "\n\n".join([*tables, *self.notes])


def study_path(path: Path, drop_worst: int = 0) -> Study:
    require(drop_worst >= 0, "--drop-worst cannot be negative.")
    if path.is_file():
        return _fitted(Study(points=read_csv(path)), drop_worst)
    return study_trials(read_trials(path), drop_worst)


def study_trials(trials: list[Trial], drop_worst: int = 0) -> Study:
    try:
        metric = common_metric(trials)
    except UserError as error:
        return Study(notes=[str(error)])
    usable = [trial for trial in trials if trial.finished and not trial.settings["init_from"] and not _overfit(trial)]
    study = Study(metric, best_points(usable, metric), _rates(trials, metric))
    if len(usable) < len(trials):
        left_out = len(trials) - len(usable)
        study.notes.append(f"Runs left out of the law, as unfinished, overfitted or started from a model: {left_out}.")
    if metric == "val_bpb":
        study.notes.append("The tokenizers differ, so losses are in bits per byte. Fix model.vocab_size for a law.")
    else:
        study.tokenizer = trials[0].config.tokenizer
    return _fitted(study, drop_worst)


def _overfit(trial: Trial) -> bool:
    """No law of this form can rise again. A rise that the decay has undone does not count."""
    if not any(event["kind"] == "overfitting" for event in trial.run.events()):
        return False
    return trial.summary["val_loss"] > min(row.get("val_loss") or math.inf for row in trial.run.metrics())


def _fitted(study: Study, drop_worst: int) -> Study:
    study.points = sorted(study.points, key=attrgetter("loss"))[: -drop_worst or None]
    try:
        study.fit = fit_law(study.points)
    except UserError as error:
        study.notes.append(str(error))
        return study
    study.notes += study.fit.doubts()
    if not fits_repeats(study.points) and any(p.tokens > REPEATED_FROM * p.unique for p in study.points):
        study.notes.append(
            "Repeats are valued by a published fit. To fit them, give three runs with and three without."
        )
    return study


def _rates(trials: list[Trial], metric: str) -> list[Valley]:
    ended = [trial for trial in trials if trial.finished or trial.summary["status"] == "diverged"]
    keys = [key for key in varying(ended) if key not in ("optim.lr", "seed")]
    valleys = []
    for group in grouped(ended, lambda trial: trial.apart_from("optim.lr", "seed")):
        losses = {
            seeds[0].settings["optim.lr"]: fmean(each.summary[metric] if each.finished else math.inf for each in seeds)
            for seeds in grouped(group, lambda trial: trial.settings["optim.lr"])
        }
        if len(losses) > 1 and min(losses.values()) < math.inf:
            size, settings = group[0].summary["parameters"], group[0].settings
            named = [f"{key}={settings[key]}" for key in keys if settings.get(key) is not None]
            valleys.append((size, Valley(", ".join([f"{size:,} parameters", *named]), dict(sorted(losses.items())))))
    return [valley for _, valley in sorted(valleys, key=lambda pair: pair[0])]


def _law_tables(fit: Fit, unit: str) -> dict[str, Table]:
    def span(interval: tuple[float, float], figures: int = 4) -> str:
        return " to ".join(number(rounded(end, figures)) for end in interval)

    def frontier(flops: float) -> dict[str, object]:
        parameters, tokens = fit.law.optimum(flops)
        sizes = fit.interval(lambda law: law.optimum(flops)[0])
        return {
            "FLOPs": flops,
            "parameters": rounded(parameters, 3),
            "90% interval": span(sizes, 2),
            "tokens": rounded(tokens, 3),
            "tokens a parameter": tokens / parameters,
            "loss": fit.law.loss(parameters, tokens),
            "supported": "no" if fit.doubts() or fit.doubts_at(parameters, tokens) else "yes",
        }

    def repeats(epochs: int) -> dict[str, object]:
        def worth(law: Law) -> float:
            return float(fresh_tokens(epochs, 1, law.fade))

        interval = span(fit.interval(worth), 2)
        return {"epochs": epochs, "worth in fresh epochs": rounded(worth(fit.law), 2), "90% interval": interval}

    terms = [
        {"term": name, "value": getattr(fit.law, name), "90% interval": span(fit.interval(attrgetter(name)))}
        for name in "EABab"
    ]
    largest = round(math.log10(max(point.flops for point in fit.points)))
    return {
        f"{unit.capitalize()} = E + A/N^a + B/D^b, from {len(fit.points)} points, mean error {fit.error:.2%}": terms,
        "Compute-optimal frontier, with no repeats": [frontier(10.0 ** (largest + more)) for more in range(-1, 3)],
        "Repeated epochs": [repeats(epochs) for epochs in (2, 4, 8, 16)] if fits_repeats(fit.points) else [],
    }


def prediction(fit: Fit, parameters: float, tokens: float, unique: float = math.inf) -> list[str]:
    low, high = fit.interval(lambda law: law.loss(parameters, tokens, unique))
    line = f"Predicted loss: {fit.law.loss(parameters, tokens, unique):.4f} (90% interval {low:.4f} to {high:.4f})."
    return [line, *fit.doubts_at(parameters, tokens, unique)]
