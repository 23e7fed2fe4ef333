import math
from itertools import product

import numpy as np
import pytest

from runs import ROOT
from vintagelm.analysis.scaling import Point, fit_law
from vintagelm.analysis.scaling_runs import read_csv
from vintagelm.analysis.scaling_study import Valley, study_path
from vintagelm.cli import fit as fit_command
from vintagelm.errors import UserError

CHINCHILLA = ROOT.parent / "shared/papers/chinchilla-points.csv"


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("vintagelm.analysis.scaling.RESAMPLES", 40)


def truth(parameters, tokens):
    return 1.5 + 40 / parameters**0.3 + 300 / tokens**0.4


def grid(noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    pairs = product(np.geomspace(1e4, 1e7, 5), np.geomspace(1e5, 1e8, 5))
    return [Point(n, d, truth(n, d) * (1 + noise * random.normal())) for n, d in pairs]


def test_a_known_law_is_found_again_in_spite_of_outliers():
    points = grid()
    for index in 3, 17:
        points[index] = points[index]._replace(loss=2 * points[index].loss)
    law = fit_law(points).law
    assert pytest.approx((1.5, 40, 300, 0.3, 0.4), rel=0.02) == (law.E, law.A, law.B, law.a, law.b)


def test_the_frontier_is_the_lowest_loss_at_that_compute():
    sizes = np.geomspace(1e3, 1e10, 100_000)
    best = sizes[truth(sizes, 1e16 / 6 / sizes).argmin()]
    assert fit_law(grid()).law.optimum(1e16) == pytest.approx((best, 1e16 / 6 / best), rel=0.001)


def test_intervals_hold_the_truth_and_widen_with_noise():
    quiet, noisy = (fit_law(grid(noise)).interval(lambda law: law.loss(1e8, 1e9)) for noise in (0.002, 0.02))
    assert noisy[0] < quiet[0] < truth(1e8, 1e9) < quiet[1] < noisy[1]
    assert 3 < (noisy[1] - noisy[0]) / (quiet[1] - quiet[0]) < 30


def test_the_worth_of_repeats_is_found_again():
    def worth(tokens):  # of a million unique tokens, where each further three epochs are worth e times less
        return tokens if tokens < 1e6 else 1e6 * (1 + 3 * (1 - math.exp(-(tokens / 1e6 - 1) / 3)))

    pairs = product([1e4, 1e5, 1e6], [1e5, 3e5, 1e6, 2e6, 4e6, 16e6])
    assert fit_law([Point(n, d, truth(n, worth(d)), 1e6) for n, d in pairs]).law.fade == pytest.approx(3, rel=0.01)


@pytest.mark.skipif(not CHINCHILLA.exists(), reason="needs the points of Besiroglu et al.")
def test_the_published_fit_of_the_chinchilla_points():
    law = study_path(CHINCHILLA, drop_worst=5).fit.law
    assert pytest.approx((1.817, 478, 2143, 0.347, 0.367), rel=0.002) == (law.E, law.A, law.B, law.a, law.b)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (product([1e4, 1e5], [1e6, 1e7, 1e8]), "8 finished runs"),
        (product([1e4, 1e5], np.geomspace(1e6, 1e8, 5)), "three sizes"),
        (product([1e4, 1e5, 1e6], [1e6, 1.2e6, 1.5e6]), "three lengths"),
        ([(n, 20 * n) for n in np.geomspace(1e4, 1e7, 9)], "change together"),
        ([(n, 1e14 / n) for n in np.geomspace(1e4, 1e7, 9)], "change together"),
    ],
)
def test_runs_that_cannot_support_a_law_are_refused(pairs, message):
    with pytest.raises(UserError, match=message):
        fit_law([Point(n, d, truth(n, d)) for n, d in pairs])


def test_doubts_are_raised_where_they_are_due_and_only_there():
    fit = fit_law(grid(0.002))
    assert not fit.doubts() + fit.doubts_at(3e7, 3e8)
    assert "factor of 1,000 outside" in fit.doubts_at(1e10, 1e8)[0]
    random = np.random.default_rng(0)
    doubts = " ".join(fit_law([point._replace(loss=random.uniform(2, 3)) for point in grid()]).doubts())
    assert "misses its own runs" in doubts
    assert "do not fix" in doubts


def test_a_valley_gives_its_bottom_or_says_that_it_has_none():
    losses = {rate: 2 + math.log(rate / 0.004) ** 2 for rate in (0.001, 0.003, 0.01, 0.03)}
    assert (Valley("", losses).best, Valley("", losses).bottom) == (0.003, 0.004)
    assert Valley("", {1: 3.0, 2: 2.0}).bottom == "may be higher"
    assert Valley("", {1: 3.0, 2: 2.0, 3: math.inf}).bottom == "next to a diverged run"


def test_a_folder_is_fitted_on_each_cells_best_rate(made_up_run, tmp_path, capsys):
    for width, steps, (lr, penalty) in product([16, 64, 256], [100, 1000, 10_000], [(0.01, 0.3), (0.02, 0), (0.04, 1)]):
        name = f"{width}/{steps}-{lr}"
        made_up_run(name, [], width=width, steps=steps, lr=lr, loss=lambda n, d: truth(n, d) + penalty)  # noqa: B023
    made_up_run("stopped", [], width=128, loss=0.1, status="stopped")
    study = study_path(tmp_path / "runs")
    assert (len(study.points), {valley.best for valley in study.rates}) == (9, {0.02})
    assert fit_command.main([str(tmp_path / "runs"), "--predict", "2M", "10M"]) == 0
    assert f"Predicted loss: {truth(2e6, 1e7):.4f}" in capsys.readouterr().out


def test_a_run_is_left_out_only_if_its_overfitting_lasted(made_up_run, tmp_path):
    for width, earlier in (16, 1.9), (32, 2.1):
        run = made_up_run(str(width), width=width, loss=2.0)
        run.add_event({"step": 50, "kind": "overfitting", "message": ""})
        run.metrics_path.write_text(f'{{"step": 1, "val_loss": {earlier}}}\n{{"step": 2, "val_loss": 2.0}}\n')
    assert [point.parameters for point in study_path(tmp_path / "runs").points] == [run.summary()["parameters"]]


def test_seeds_are_averaged_and_not_picked_from(made_up_run, tmp_path):
    for seed, loss in enumerate([2.0, 3.0]):
        made_up_run(str(seed), seed=seed, loss=loss)
    assert [point.loss for point in study_path(tmp_path / "runs").points] == [2.5]


def test_other_tokenizers_compare_by_bytes_and_other_texts_not_at_all(made_up_run, tmp_path):
    made_up_run("a", digest="d1", width=16)
    made_up_run("b", digest="d2")
    assert [point.loss for point in study_path(tmp_path / "runs").points] == [1.0, 1.0]
    made_up_run("c", digest="e", width=64)
    study = study_path(tmp_path / "runs")
    assert not study.points
    assert "different texts" in study.text()


@pytest.mark.parametrize(
    ("encoding", "separator", "newline"), list(product(["utf-8", "utf-8-sig", "utf-16"], ",;\t", ["\n", "\r\n"]))
)
def test_a_csv_file_reads_the_same_however_it_was_saved(tmp_path, encoding, separator, newline):
    rows = [
        [],
        ["Loss", " PARAMETERS", "note", "FLOPs"],
        ["2.5", "1e6", "é", "1.2e14"],
        [""] * 4,
        ["3", "10", "", "60"],
    ]
    (tmp_path / "a.csv").write_bytes(newline.join(map(separator.join, rows)).encode(encoding))
    assert read_csv(tmp_path / "a.csv") == [Point(1e6, 2e7, 2.5), Point(10, 1, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    {
        "": "needs one column each",
        "parameters,tokens\n1,2": "needs one column each",
        "parameters;tokens;loss\n1;2;2,5": "Line 2 .* loss is '2,5'",
        "parameters,tokens,loss\n1,2,nan": "loss is 'nan'",
        "parameters,tokens,loss\n1,000,2,3": "4 cells",
    }.items(),
)
def test_a_bad_csv_file_is_explained(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_csv(tmp_path / "a.csv")
