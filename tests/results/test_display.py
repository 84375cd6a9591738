import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import condquad as cq

MARKUP = "<b>$a$"


@pytest.mark.parametrize(
    ("mean", "std", "text"),
    [
        (1 / 3, 1e-15, "0.3333333 ± 1.0e-15"),
        (1 / 3, 0.012, "0.333 ± 0.012"),
        (1 - 1e-12, 1e-14, "1.000000 ± 1.0e-14"),
        (1234567891.25, 1e-6, "1234567891 ± 1.0e-06"),
        (-2e20 / 3, 1.0, "-6.666667e+19 ± 1.0"),
        (2 / 3, 0.0, "0.6666667 ± 0"),
    ],
)
def test_means_print_seven_digits_at_most(mean, std, text):
    assert str(cq.Estimate(mean, std)) == text


def test_left_out_predictions_show_a_stray_run(pyplot):
    theta = np.random.default_rng(0).permutation(np.linspace(0, 3, 12))
    y = 100 + 10 * theta + 8 * (theta == theta[0])
    predicted, results = cq.fit(y, theta=theta).diagnostics.plot().lines[1].get_data()
    assert sorted(results) == pytest.approx(sorted(y))
    worst = np.abs(results - predicted).argmax()
    assert results[worst] == pytest.approx(y[0])
    assert predicted[worst] == pytest.approx(y[0] - 8, abs=2)


def test_a_two_stage_fit_plots_its_groups(pyplot):
    theta = np.tile(np.linspace(0, 3, 8), 16)
    y = 100 + 10 * theta + np.random.default_rng(0).normal(size=128)
    predicted, results = cq.fit(y, theta=theta).diagnostics.plot().lines[1].get_data()
    assert results == pytest.approx(y.reshape(16, 8).mean(axis=0))
    assert 0.05 < np.abs(predicted - results).max() < 1.5
    with pytest.raises(TypeError, match="nothing to plot"):
        cq.fit(y[::8]).diagnostics.plot()


def test_runs_as_a_frame():
    x_dist = {"id": stats.poisson(3), MARKUP: cq.Categorical(["p", "q"])}
    study = cq.Study(x_dist, stats.uniform(), rng=0)
    asked = study.ask(4)
    assert list(asked.to_frame()) == ["theta", "x.id", MARKUP]
    study.tell(asked.ids, {"theta": np.array([1.0, 2.0, 3.0, np.nan])})
    frame = study.finished.to_frame()
    assert frame.index.tolist() == asked.ids[:3].tolist()
    assert frame[MARKUP].tolist() == asked.x[MARKUP][:3].tolist()
    assert frame["x.id"].dtype == np.int64
    assert frame["y.theta"].tolist() == [1, 2, 3]
    assert "nan" in study.failed.to_frame()["message"].item()
    assert study.pending.to_frame().empty
    assert "<th>&lt;b&gt;$a$</th>" in asked._repr_html_()


def test_names_stay_text_in_a_notebook():
    x = dict(zip([MARKUP, "c"], np.random.default_rng(0).normal(size=(2, 24)), strict=True))
    posterior = cq.fit({MARKUP: x[MARKUP] + x["c"]}, x=x, x_dist=dict.fromkeys(x, stats.norm()))
    for result in (
        posterior(),
        posterior.diagnostics,
        posterior.sobol_indices(),
        posterior.one_way(),
    ):
        assert "<td>&lt;b&gt;$a$</td>" in result._repr_html_()
        assert "<b>" not in result._repr_html_()


def test_a_mixed_theta_gets_a_curve_for_each_label_at_the_level_asked(pyplot):
    rng = np.random.default_rng(0)
    theta = {"kind": np.tile(["p", "q"], 16), "size": rng.uniform(size=32)}
    y = theta["size"] + 3 * (theta["kind"] == "q") + rng.normal(0, 0.1, 32)
    theta_dist = {"kind": cq.Categorical(["p", "q"]), "size": stats.uniform()}
    posterior = cq.fit(y, theta=theta, theta_dist=theta_dist)
    panel = posterior.plot(level=0.5)
    assert [line.get_label() for line in panel.lines[:2]] == ["kind = p", "kind = q"]
    sizes, mean = panel.lines[1].get_data()
    estimate = posterior({"kind": np.full(len(sizes), "q"), "size": sizes})
    assert mean == pytest.approx(estimate.mean)
    band = panel.collections[1].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(estimate.interval(0.5)[1].max())
    with pytest.raises(ValueError, match="level"):
        posterior.plot(level=95)


def test_a_chance_is_labelled_as_one_and_drawn_as_far_as_the_runs_can_tell(pyplot):
    theta = np.linspace(0, 1, 60)
    peak = 20 * theta + np.random.default_rng(0).standard_normal(60)
    risk = cq.fit({"peak": peak}, theta=theta).outcome().probability(above=15)
    panel = risk.plot()
    assert panel.get_ylabel() == "Probability (peak)"
    assert panel.get_yscale() == "log"
    least_bound = risk(theta).interval()[1].min()
    assert least_bound / 1000 < panel.get_ylim()[0] < least_bound


def test_a_model_in_an_average_of_averages_has_one_weight():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "sir.py"))
    problem = (example[name] for name in ("f", "x_dist", "theta_dist"))
    text = " ".join(str(cq.parametric(*problem, budget=64, rng=0).diagnostics).split())
    assert text.count("in an average of models") == 1
