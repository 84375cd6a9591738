"""calibrate on records with real errors, and what follows from a calibration."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from scipy import signal, stats

import condquad as cq

NORMAL = stats.norm()
TIMES = np.linspace(0, 1, 120)
DESIGN = np.c_[np.ones(120), TIMES]
LAGS = np.abs(np.subtract.outer(np.arange(120), np.arange(120)))
TRUTH = np.array([0.8, 1.1])


def line(x):
    return x @ DESIGN.T


def fitted(observed, noise=None, **options):
    return cq.calibrate(
        line, [NORMAL] * 2, observed=observed, noise=noise, budget=12, rng=0, **options
    )


def exact(observed, covariance, design=DESIGN):
    weighted = np.linalg.solve(covariance, design).T
    spread = np.linalg.inv(np.eye(design.shape[1]) + weighted @ design)
    return spread @ weighted @ observed, np.sqrt(np.diag(spread))


def record(covariance, seed):
    return np.random.default_rng(seed).multivariate_normal(
        line(TRUTH), covariance, method="cholesky"
    )


GROWING = 0.05 * (0.1 + line(TRUTH)) ** 2
KINDS = {
    "look independent": 0.01 * np.eye(120),
    "are serial": 0.01 * 0.8**LAGS,
    "grow with the value": np.diag(GROWING**2),
    "smooth misfit": 0.01 * (np.eye(120) + 4 * np.exp(-((LAGS / 12) ** 2) / 2)),
}


@pytest.mark.filterwarnings("ignore:No x fits")
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_error_is_named_and_gives_about_the_oracles_posterior(kind):
    observed = record(KINDS[kind], 1)
    fit = fitted(observed, 0.1 if kind == "smooth misfit" else None)
    mean, std = exact(observed, KINDS[kind])
    frame = fit.to_frame()
    assert kind in " ".join(fit.diagnostics.notes)
    assert np.abs(np.log(frame["std"] / std)).max() < (0.2 if kind == "look independent" else 0.8)
    assert np.abs((frame["mean"] - mean) / std).max() < 1


def test_a_given_covariance_is_taken_as_it_is_and_survives_saving(tmp_path):
    covariance = KINDS["are serial"]
    observed = record(covariance, 2)
    kept = np.arange(120) % 7 > 0
    fit = fitted(np.where(kept, observed, np.nan), stats.multivariate_normal(cov=covariance))
    inside = covariance[np.ix_(kept, kept)]
    mean, std = exact(observed[kept], inside, DESIGN[kept])
    assert fit.to_frame()["mean"].to_numpy() == pytest.approx(mean, abs=0.05 * std.min())
    assert fit.to_frame()["std"].to_numpy() == pytest.approx(std, rel=0.03)
    marginal = stats.multivariate_normal(cov=inside + DESIGN[kept] @ DESIGN[kept].T)
    assert fit.log_evidence.mean == pytest.approx(marginal.logpdf(observed[kept]), abs=0.05)
    fit.save(tmp_path / "fit.db")
    again = cq.load(tmp_path / "fit.db")
    pd.testing.assert_frame_equal(again.to_frame(), fit.to_frame())
    assert again.predict(noise=True).std == pytest.approx(fit.predict(noise=True).std)
    assert again.diagnostics.notes == fit.diagnostics.notes


def test_predict_keeps_the_dates_and_covers_what_was_held_back(pyplot):
    days = pd.date_range("2013-03-01", periods=120, name="day")
    flows = pd.Series(record(KINDS["look independent"], 3), days)
    fit = fitted(flows.where(TIMES < 0.5))
    band, of_f = fit.predict(noise=True).to_frame().set_index("day"), fit.predict()
    assert flows.between(band["low"], band["high"])[60:].mean() > 0.9
    assert band["std"].to_numpy() == pytest.approx(np.hypot(of_f.std, 0.1), rel=0.25)
    draws = line(fit.sample(4000, rng=0))
    assert of_f.std == pytest.approx(draws.std(axis=0), rel=0.1)
    assert (of_f[-1] - of_f[0]).std == pytest.approx((draws[:, -1] - draws[:, 0]).std(), rel=0.2)
    assert [ax.get_xlabel() for ax in fit.plot()[2:]] == ["day", "day"]
    assert of_f.plot().get_xlabel() == "day"


@pytest.mark.parametrize(
    "index", [pd.date_range("2020", periods=120, name="at"), pd.Index(TIMES, name="at")]
)
def test_a_named_curve_keeps_its_labels_beside_an_output_that_was_not_observed(index, pyplot):
    observed = {"level": pd.Series(line(TRUTH), index)}
    fit = cq.calibrate(
        lambda x: {"level": line(x), "slope": x[:, 1]},
        [NORMAL] * 2,
        observed=observed,
        noise=0.1,
        budget=12,
        rng=0,
    )
    predicted = fit.predict()
    assert predicted.to_frame()["at"][:120].tolist() == index.tolist()
    assert predicted["slope"].mean == pytest.approx(TRUTH[1], abs=0.02)
    assert predicted["level"].plot().get_xlabel() == "at"


@pytest.mark.filterwarnings("ignore:No x fits")
def test_predict_holds_the_misfit_that_was_learned(rng):
    real = line(TRUTH) + 0.3 * np.sin(14 * TIMES)
    low, high = fitted(real + rng.normal(0, 0.05, 120), 0.05).predict().interval()
    assert np.mean((low < real) & (real < high)) > 0.85
    assert np.median(high - low) < 0.15


def test_a_band_of_counts_is_never_negative():
    def cases(rate):
        return 50 * np.exp(-np.outer(8 + rate, TIMES))

    seen = np.round(np.abs(cases(np.zeros(1))[0] + np.random.default_rng(0).normal(0, 2, 120)))
    fit = cq.calibrate(cases, NORMAL, observed=seen, noise=2, budget=16, rng=0)
    assert fit.predict(noise=True).interval()[0].min() == 0


def test_thirty_inputs(rng):
    design = rng.normal(size=(32, 30)) / np.sqrt(30)
    observed = design @ rng.normal(size=30) + 0.05 * rng.normal(size=32)
    noise = stats.multivariate_normal(cov=0.0025 * np.eye(32))
    fit = cq.calibrate(
        lambda x: x @ design.T, [NORMAL] * 30, observed=observed, noise=noise, budget=96, rng=0
    )
    mean, std = exact(observed, noise.cov, design)
    assert fit.to_frame()["std"].to_numpy() == pytest.approx(std, rel=0.08)
    assert np.abs((fit.to_frame()["mean"] - mean) / std).max() < 0.15


def test_a_rough_calibration_is_a_concern_and_its_error_reaches_a_projection():
    rain = np.random.default_rng(1).gamma(0.3, 10, 40)

    def river(x):
        kept = np.maximum(rain - 4 * np.exp(x[:, :1]), 0)
        rates = stats.norm.cdf(x[:, 1])
        return np.array(
            [signal.lfilter([r], [1, r - 1], k) for r, k in zip(rates, kept, strict=True)]
        )

    truth = np.array([[0.3, -0.4]])
    with pytest.warns(cq.ReliabilityWarning, match="Raise the budget"):
        fit = cq.calibrate(
            river, [NORMAL] * 2, observed=river(truth)[0], noise=0.01, budget=8, rng=0
        )
    total = cq.integrate(lambda x: x @ [1.0, 1.0], fit.x_dist, budget=16, rng=0)
    low, high = total.interval()
    assert low < truth.sum() < high
    assert total.diagnostics.error_budget["calibration"] > 0.9


def test_the_tail_of_a_calibrated_input_allows_for_its_error():
    fit = cq.calibrate(
        lambda x: x,
        stats.norm(0, 50),
        log_likelihood=lambda y, x: stats.t.logpdf(y, 6),
        budget=12,
        rng=0,
    )
    low, high = cq.probability(lambda x: x, fit.x_dist, above=7, budget=16, rng=0).interval()
    assert low < stats.t.sf(7, 6) < high < 30 * low


def test_a_saved_calibration_needs_no_likelihood(tmp_path):
    def log_likelihood(y, x):
        return -((y - line(TRUTH)) ** 2).sum(axis=1)

    fit = cq.calibrate(line, [NORMAL] * 2, log_likelihood=log_likelihood, budget=12, rng=0)
    fit.save(tmp_path / "fit.db")
    again = cq.load(tmp_path / "fit.db")
    assert again.sample(5, rng=0) == pytest.approx(fit.sample(5, rng=0))
    assert again.predict().mean == pytest.approx(fit.predict().mean)


@pytest.mark.parametrize("version", [3, 4])
def test_saved_calibrations_and_projections_of_each_format_open(version, tmp_path):
    fit, projection = (
        cq.load(shutil.copy(ROOT / "tests" / "samples" / f"study-{version}-{name}.db", tmp_path))
        for name in ("calibration", "projection")
    )
    assert fit.to_frame()["mean"].to_numpy() == pytest.approx([1, 2], abs=0.02)
    assert fit.predict().mean == pytest.approx(np.linspace(1, 3, 12), abs=0.02)
    assert projection(0.5).mean == pytest.approx(1, abs=0.01)


def test_another_prior_goes_on_from_the_stored_runs(tmp_path):
    options = {"observed": 1.0, "noise": 0.5, "store": tmp_path / "s.db", "same_f": True}
    cq.calibrate(np.positive, stats.uniform(-10, 20), budget=12, **options)
    fit = cq.calibrate(
        lambda x: pytest.fail("f was run"), stats.uniform(1, 3), budget=12, **options
    )
    assert fit.to_frame()["mean"].item() == pytest.approx(stats.halfnorm.mean(1, 0.5), abs=0.01)


def test_a_rare_label_is_tried():
    prior = {"a": NORMAL, "valve": cq.Categorical(["open", "stuck", "shut"], [0.98, 0.01, 0.01])}
    fit = cq.calibrate(
        lambda x: x["a"] - 9 * (x["valve"] == "shut"),
        prior,
        observed=-9,
        noise=0.2,
        budget=28,
        rng=0,
    )
    assert np.mean(fit.sample(1000, rng=0)["valve"] == "shut") > 0.99


def either(x):
    luck = np.random.default_rng(x["seed"])
    return (30 + x["a"]) * luck.integers(2) + luck.normal()


def scattered(x):
    return x["a"] + np.random.default_rng(x["seed"]).normal(size=4)


@pytest.mark.parametrize(
    ("f", "evidence", "message"),
    [
        (lambda x: 0 * x["a"], {"observed": 1, "noise": 0.1}, "gave the same result"),
        (lambda x: x["a"], {"log_likelihood": lambda y, x: -9 * (y - 20) ** 2}, "out in the prior"),
        (either, {"observed": 30, "noise": 0.1}, "far from normal"),
        (scattered, {"log_likelihood": lambda y, x: -100 * (y**2).sum(axis=1)}, "far narrower"),
    ],
)
def test_what_no_posterior_can_be_given_for_is_refused(f, evidence, message):
    prior = {"a": NORMAL} | ({"seed": cq.Seed()} if f in (either, scattered) else {})
    with pytest.raises(ValueError, match=message):
        cq.calibrate(f, prior, **evidence, budget=64, vectorized=False, design="sobol", rng=0)
