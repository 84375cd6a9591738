"""Costs, effects and their summaries, against closed forms."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from scipy import stats

import condquad as cq

NAMES = ("usual", "weak", "drug", "surgery")
PRICES = np.array([5000.0, 20_000.0])


def model(x):
    """The options share x0, which is most of their spread."""
    effects = 6 + x[:, [0]] + [0, 0.05, 0.5, 0.3] + x[:, [1]] * [0, 0, 0.2, 0]
    costs = 1000 + 100 * x[:, [0]] + [0, 3000, 5000, 9000] + x[:, [2]] * [0, 0, 500, 0]
    return {"costs": costs, "effects": effects}


def from_rows(rows=2000, seed=0, **options):
    runs = model(np.random.default_rng(seed).normal(size=(rows, 3)))
    costs, effects = (dict(zip(NAMES, runs[key].T, strict=True)) for key in ("costs", "effects"))
    return cq.cost_effectiveness_from_runs(effects, costs=costs, **{"wtp": PRICES} | options)


def from_model(**options):
    return cq.cost_effectiveness(model, [stats.norm()] * 3, budget=24, wtp=PRICES, rng=0, **options)


def check(estimate, true):
    assert (np.abs(estimate.mean - true) <= 4 * estimate.std + 1e-9 * np.abs(true).max()).all()


@pytest.mark.parametrize("make", [from_rows, pytest.param(from_model, marks=pytest.mark.slow)])
def test_every_table_matches_its_closed_form(make):
    result = make(reference=1)
    effects = 6 + np.array([0, 0.05, 0.5, 0.3])
    costs = 1000 + np.array([0, 3000, 5000, 9000])
    benefit = np.outer(PRICES, effects) - costs
    check(result.effects, effects)
    check(result.incremental_costs, costs - costs[1])
    check(result.net_benefit, benefit)
    check(result.net_health_benefit, benefit / PRICES[:, None])
    check(result.incremental_net_benefit, benefit - benefit[:, [1]])
    check(result.shortfall, benefit.max(axis=1, keepdims=True) - benefit)
    check(result.icers, np.array([10_000]))
    spread = np.hypot(100, [0, 0, 500, 0])
    check(result.cost_percentiles, stats.norm(costs, spread).ppf([[0.025], [0.975]]))
    wins = stats.norm.cdf((0.5 * PRICES - 5000) / np.hypot(0.2 * PRICES, 500))
    check(result.acceptability[:, 2], wins)
    assert result.incremental_effects.std[2] < 0.006
    assert list(result.standing.values())[1::2] == ["extendedly dominated", "dominated"]
    assert result.best == result.frontier == result.options[::2]
    frame = result.to_frame()
    assert frame["mean"][frame.quantity == "ICER"].item() == result.icers.mean[0]


def test_percentiles_are_open_where_rows_are_too_few():
    low, high = from_rows(40).cost_percentiles["usual"].interval()
    assert np.isinf([low[0], high[1]]).all()
    assert np.isfinite([low[1], high[0]]).all()


def test_a_fixed_increment_is_exact():
    extra = from_rows(100).incremental_effects["weak"]
    assert (extra.mean, extra.std) == (0.05, 0)


def test_an_option_has_one_colour():
    axes = from_rows(200, reference="drug").plot()
    for name in ("usual", "drug"):
        lines = [line for panel in axes for line in panel.lines if line.get_label() == name]
        assert [to_hex(line.get_color()) for line in lines] == [to_hex(f"C{NAMES.index(name)}")] * 3
    plt.close(axes[0].figure)


def test_refusals():
    with pytest.raises(ValueError, match="reference is 'pill'"):
        from_rows(reference="pill")
    with pytest.raises(ValueError, match="reference is 7"):
        from_model(reference=7)
    free = from_rows(100, wtp=[0, 1000])
    assert set(free.to_frame().query("quantity == 'net health benefit'").wtp) == {1000}
    with pytest.raises(ValueError, match="wtp=0"):
        _ = free.net_health_benefit


def test_population_by_size():
    gain = np.random.default_rng(0).normal(0.3, 1, 100)

    def value(population):
        trial = lambda x, size, rng: rng.normal(x, 4 / np.sqrt(size))  # noqa: E731
        return cq.evsi_from_runs(
            gain, gain, trial=trial, size=[50, 200], population=population, rng=0
        )

    np.testing.assert_allclose(value([300, 200]).mean, value(1).mean * [300, 200])
    with pytest.raises(ValueError, match="each of the 2 sizes"):
        value([1, 2, 3])
