"""calibrate, against posteriors that are known exactly."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import condquad as cq

NORMAL = stats.norm()
PRIOR = [NORMAL, NORMAL]
MATRIX = np.array([[1, 0.5], [0.8, -0.6], [0.2, 1.0]])
DATA = np.array([0.5, 0.1, 0.4])
ROOT = np.linalg.cholesky(0.09 * (0.13 * np.eye(3) + 0.87))  # of a simulator's own noise


def linear(x):
    return x @ MATRIX.T


def named(x):
    return dict(zip("abc", linear(x).T, strict=True))


def exact(covariance, matrix=MATRIX, data=DATA):
    """The means, the stds and the log evidence of a linear model with a standard normal prior."""
    weighted = np.linalg.solve(covariance, matrix).T
    spread = np.linalg.inv(np.eye(2) + weighted @ matrix)
    evidence = stats.multivariate_normal(cov=covariance + matrix @ matrix.T).logpdf(data)
    return spread @ weighted @ data, np.sqrt(np.diag(spread)), evidence


def on_a_grid(log_likelihood, grid):
    logs = log_likelihood(grid) + NORMAL.logpdf(grid)
    mean = special.softmax(logs) @ grid
    std = np.sqrt(special.softmax(logs) @ (grid - mean) ** 2)
    return mean, std, special.logsumexp(logs) + np.log(grid[1] - grid[0])


def assert_posterior(fit, mean, std, evidence, slack=0.1, pick=lambda x: x):
    draws = pick(fit.sample(4000, rng=0))
    assert np.abs((draws.mean(axis=0) - mean) / std).max() < 2 * slack
    assert draws.std(axis=0) == pytest.approx(std, rel=slack)
    assert fit.log_evidence.mean == pytest.approx(evidence, abs=3 * slack)


@pytest.mark.parametrize(
    ("f", "observed", "noise"),
    [
        (linear, [0.5, np.nan, 0.4], [0.1, np.nan, 0.2]),
        (linear, pd.Series([0.5, None, 0.4], pd.date_range("2020", periods=3)), [0.1, 1, 0.2]),
        (linear, pd.Series({"Mon": 0.5, "Tue": np.nan, "Wed": 0.4}), np.array([0.1, 1, 0.2])),
        (named, {"c": 0.4, "a": 0.5}, {"a": 0.1, "c": 0.2}),
        (named, pd.Series({"c": 0.4, "a": 0.5}), pd.Series({"a": 0.1, "c": 0.2})),
        (lambda x: {"v": linear(x)}, pd.DataFrame({"v": [0.5, None, 0.4]}), {"v": [0.1, 1, 0.2]}),
        (
            lambda x: {"v": linear(x)[:, :2], "c": linear(x)[:, 2]},
            {"c": 0.4, "v": [0.5, np.nan]},
            {"v": 0.1, "c": 0.2},
        ),
    ],
)
def test_forms_of_observations(f, observed, noise):
    fit = cq.calibrate(f, PRIOR, observed=observed, noise=noise, budget=12, rng=0)
    assert_posterior(fit, *exact(np.diag([0.01, 0.04]), MATRIX[::2], DATA[::2]))


@pytest.mark.parametrize("replicates", [1, 17])
def test_a_learned_noise_gives_students_posterior(replicates, rng):
    """Nine places are too few for any other form of the errors."""
    times, count = np.linspace(0.5, 1, 9), 9 * replicates
    data = 0.4 * times + 0.1 * rng.normal(size=(replicates, 9))
    fit = cq.calibrate(lambda x: np.outer(x, times), NORMAL, observed=data, budget=10, rng=0)

    def marginal(grid):
        """Over a noise that is log-uniform on a range of 1.5 + 5 log 10."""
        squares = ((np.outer(grid, times)[:, None] - data) ** 2).sum(axis=(1, 2))
        constant = special.gammaln(count / 2) - np.log(2 * (1.5 + 5 * np.log(10)))
        return constant - count / 2 * np.log(np.pi * squares)

    assert_posterior(fit, *on_a_grid(marginal, np.linspace(-1, 2, 2000)))
    assert any("noise is learned to be about 0." in note for note in fit.diagnostics.notes)


def test_counts_with_a_negative_binomial():
    counts = np.array([0, 3, 9, 30])

    def cases(rate):
        return 0.5 * np.exp(np.outer(1 + 0.3 * rate, [1, 2, 3, 4]))

    def log_likelihood(y, x):
        assert (y >= 0).all()
        return stats.nbinom.logpmf(counts, 5, 5 / (5 + y)).sum(axis=1)

    fit = cq.calibrate(cases, NORMAL, log_likelihood=log_likelihood, budget=16, rng=0)
    grid = np.linspace(-3, 3, 2000)
    assert_posterior(fit, *on_a_grid(lambda x: log_likelihood(cases(x), x), grid))


@pytest.mark.slow
@pytest.mark.parametrize("source", [cq.Seed(), cq.Draws(3)])
def test_a_simulators_noise_counts_with_its_correlation(source):
    def f(x):
        own = x["own"] if np.ndim(x["own"]) else np.random.default_rng(x["own"]).normal(size=3)
        return linear(x["a"]) + ROOT @ own

    options = {"budget": 96, "vectorized": False, "rng": 0}
    fit = cq.calibrate(f, {"a": PRIOR, "own": source}, observed=DATA, noise=0.03, **options)
    assert_posterior(fit, *exact(ROOT @ ROOT.T + 9e-4 * np.eye(3)), 0.25, lambda x: x["a"])
    assert list(fit.to_frame()["input"]) == ["a[0]", "a[1]"]


def test_a_model_that_cannot_fit_is_not_confident():
    with pytest.warns(cq.ReliabilityWarning, match="No x fits.*y2 by -"):
        fit = cq.calibrate(linear, PRIOR, observed=[1, 1, 1.5], noise=0.01, budget=12, rng=0)
    assert fit.sample(1000, rng=0).std(axis=0).min() > 0.2


def test_two_modes_keep_their_shares():
    fit = cq.calibrate(np.square, stats.norm(0.3), observed=1.0, noise=0.02, budget=16, rng=0)
    assert (fit.sample(4000, rng=0) > 0).mean() == pytest.approx(special.expit(0.6), abs=0.02)


def test_data_far_out_in_the_prior():
    data = MATRIX @ [5, -4]
    fit = cq.calibrate(linear, PRIOR, observed=data, noise=0.02, budget=24, rng=0)
    assert_posterior(fit, *exact(4e-4 * np.eye(3), data=data))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::condquad.ReliabilityWarning")
def test_too_few_runs_give_a_wider_posterior_that_holds_the_truth():
    def dose(x):
        times = np.array([0.5, 1, 2, 3, 5, 7, 9, 12])
        rate, decay, size = np.exp(0.7 * x.T[..., None])
        return 5 * size * (1 - np.exp(-rate * times)) * np.exp(-0.3 * decay * times)

    truth = np.array([0.6, -0.8, -0.5])
    options = {"observed": dose(truth[None])[0], "noise": 0.01, "budget": 10}
    for seed in range(3):
        frame = cq.calibrate(dose, [NORMAL] * 3, **options, rng=seed).to_frame(0.99)
        assert ((frame["low"] < truth) & (truth < frame["high"])).all()


def test_labels_counts_and_constants(pyplot):
    def f(x):
        return {"u": x["c"] * x["n"], "v": 1.0 * (x["soil"] == "$clay$")}

    soil = cq.Categorical(["sand", "$clay$"])
    prior = {"n": stats.binom(3, 0.5), "soil": soil, "c": 2.0}
    fit = cq.calibrate(f, prior, observed={"u": 5, "v": 0.8}, noise=0.5, budget=8, rng=0)
    means = fit.to_frame().set_index("input")["mean"].to_dict()
    clay = special.expit(1.2)
    assert means == pytest.approx({"n": 2.25, "soil=$clay$": clay, "soil=sand": 1 - clay}, abs=0.02)
    assert [ax.get_xlabel() for ax in fit.plot()] == ["n", "soil", ""]


@pytest.mark.parametrize(
    "prior",
    [
        cq.Copula(PRIOR, [[1, 0.6], [0.6, 1]]),
        cq.Transform(lambda z, _: z @ [[1, 0.6], [0, 0.8]], PRIOR),
    ],
)
def test_dependent_priors(prior):
    root = np.array([[1, 0], [0.6, 0.8]])
    fit = cq.calibrate(linear, prior, observed=DATA, noise=0.5, budget=12, rng=0)
    truth = exact(0.25 * np.eye(3), MATRIX @ root)
    assert_posterior(fit, *truth, pick=lambda x: np.linalg.solve(root, x.T).T)


def test_the_table_and_the_band(pyplot):
    fit = cq.calibrate(linear, PRIOR, observed=DATA, noise=0.1, budget=12, rng=0)
    mean, std, _ = exact(0.01 * np.eye(3))
    frame = fit.to_frame(0.9)
    assert frame["high"].to_numpy() == pytest.approx(mean + 1.645 * std, abs=0.01)
    assert frame["prior_low"].to_numpy() == pytest.approx(-1.645, abs=0.01)
    bars = np.array(fit.plot()[-1].collections[0].get_segments())[..., 1]
    spread = np.linalg.inv(np.eye(2) + 100 * MATRIX.T @ MATRIX)
    predictive = np.sqrt(0.01 + np.diag(MATRIX @ spread @ MATRIX.T))
    assert np.ptp(bars, axis=1) == pytest.approx(3.92 * predictive, rel=0.12)
    with pytest.raises(ValueError, match="level"):
        fit.to_frame(95)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"observed": DATA[:2], "noise": 0.1}, "observed has .* and f returns"),
        ({"log_likelihood": lambda y, x: -(y**2)}, "sum over the observations"),
    ],
)
def test_a_mismatch_stops_at_the_first_results_and_loses_none(slip, message, tmp_path):
    made = []
    options = {"vectorized": False, "store": tmp_path / "s.db", "same_f": True, "rng": 0}

    def f(x):
        made.append(x)
        return linear(x)

    with pytest.raises(ValueError, match=message):
        cq.calibrate(f, PRIOR, **slip, budget=16, **options)
    assert len(made) < 16
    fit = cq.calibrate(f, PRIOR, observed=DATA, noise=0.1, budget=16, **options)
    assert len(np.unique(made, axis=0)) == fit.diagnostics.runs == 16


def test_runs_that_a_study_holds_count(tmp_path, rng):
    x = rng.normal(size=(12, 2))
    with cq.Study(PRIOR, store=tmp_path / "s.db") as study:
        study.add(linear(x), x=x)
    fit = cq.calibrate(linear, PRIOR, observed=DATA, noise=0.1, budget=12, store=tmp_path / "s.db")
    assert fit.diagnostics.runs == 12
    assert_posterior(fit, *exact(0.01 * np.eye(3)))


def test_tol_stops_early_on_an_executor():
    with ThreadPoolExecutor(2) as pool:
        options = {"budget": 200, "tol": 0.1, "executor": pool, "rng": 0}
        fit = cq.calibrate(linear, PRIOR, observed=DATA, noise=0.1, **options)
    assert fit.diagnostics.tol_reached
    assert fit.diagnostics.runs < 100
    assert_posterior(fit, *exact(0.01 * np.eye(3)))


def test_a_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sim.py").write_text("import sys; print(2 * float(sys.argv[1]))")
    program = cq.Program([sys.executable, "-S", str(tmp_path / "sim.py"), "{x}"])
    fit = cq.calibrate(program, NORMAL, observed=1.0, noise=1.0, budget=8, rng=0)
    assert_posterior(fit, 0.4, 0.2**0.5, stats.norm.logpdf(1, 0, 5**0.5))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "either observed"),
        ({"observed": 1.0}, "cannot be learned"),
        ({"observed": DATA, "noise": 0}, "must be positive"),
        ({"observed": DATA, "noise": [1, 2]}, "noise has shape"),
        ({"observed": {"a": 1}, "noise": {"b": 1}}, "noise names 'b'"),
        ({"observed": [np.nan], "noise": 1}, "none at all"),
        ({"log_likelihood": np.add, "noise": 1}, "noise has no use"),
    ],
)
def test_bad_observations_cost_no_run(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cq.calibrate(lambda x: pytest.fail("f was run"), PRIOR, **given, budget=12)
