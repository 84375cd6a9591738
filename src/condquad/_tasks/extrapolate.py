"""The limit of a sequence of estimates as their step goes to zero."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from .._arrays.columns import check_same_order
from .._arrays.reading import as_floats
from .._errors import warn
from .._estimates.estimate import Estimate
from .._gp.kriging import Kriging
from .._kernels.kernels import Shape
from .._threads import one_thread
from .._types import Array
from .._uncertainty.intervals import TAIL_DOF, half_width
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain

_MOST_STEPS = 100
_USUAL_ORDERS = np.array([0.5, 1, 1.5, 2, 3, 4, 5, 6])
_USUAL_SHARE = 0.6
_ORDER_RANGE = (0.1, 8.0)
_WRONG_ORDER = 0.02  # the prior odds that a given order does not hold, as at a singularity
_LOGARITHMIC_RATE = 0.25  # an error of |log h|^−3; h^0.4 + h reaches only 0.22
_ROUGH = 0.02  # the prior mass of a g that is rough or erratic


def extrapolate(
    h: ArrayLike, estimates: ArrayLike, *, std: ArrayLike | None = None, order: float | None = None
) -> Estimate:
    """Estimate the limit as h → 0, by Gauss–Richardson extrapolation.

    The model is estimate(h) = limit + h^order · g(h) with g a Gaussian process. The result
    averages over g's smoothness and over the order. A given order yields only to strong evidence.
    Estimates that do not settle get an open interval.

    Parameters
    ----------
    h : (n,) array
        Positive steps, in any order.
    estimates : (n,) or (n, k) array
    std : float or array, optional
        The standard deviations of noisy estimates. By default they are exact.
    order : float, optional
        The order of the error, if it is known.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> h = 0.5 ** np.arange(1, 6)
    >>> round(cq.extrapolate(h, np.expm1(h) / h).mean, 4)
    1.0
    """
    check_same_order({"h": h, "estimates": estimates, "std": std})
    steps = as_floats(h, "h")
    values = as_floats(estimates, "estimates")
    if steps.ndim != 1 or values.ndim not in (1, 2) or len(values) != len(steps):
        raise ValueError(
            f"h has shape {steps.shape} and estimates {values.shape}. Give (n,), and (n,) or "
            "(n, k)."
        )
    if not (np.isfinite(steps) & (steps > 0)).all() or not np.isfinite(values).all():
        raise ValueError("h must be positive and finite, and estimates finite. Drop the others.")
    if order is not None and not 0 < order <= 20:
        raise ValueError(
            f"order is {order!r}. Give a positive number up to 20, or None to learn it."
        )
    fewest = 4 if order is None else 3
    if len(np.unique(steps)) < fewest or len(steps) > _MOST_STEPS:
        raise ValueError(
            f"h has {len(np.unique(steps))} distinct step(s). Give from 4 to {_MOST_STEPS}, or "
            "from 3 with order."
        )
    noise = as_floats(0.0 if std is None else std, "std")
    if (
        noise.shape not in ((), steps.shape, values.shape)
        or not (np.isfinite(noise) & (noise >= 0)).all()
    ):
        raise ValueError(
            "std must be finite and not negative: one number, or one for each estimate."
        )
    columns = values.reshape(len(steps), -1).T
    noises = np.broadcast_to(noise.T, columns.shape)
    with one_thread():
        pairs = zip(columns, noises, strict=True)
        limits = np.array([_limit(steps / steps.max(), *pair, order) for pair in pairs])
        concerns = [
            _unexplained(steps, column, noise, order, limit)
            for column, noise, limit in zip(columns, noises, limits, strict=True)
        ]
    for concern in dict.fromkeys(filter(None, concerns)):
        warn(concern)
    is_open = np.array([concern is not None for concern in concerns])
    mean = np.where(is_open, columns[:, steps.argmin()], limits[:, 0])
    key = key_of(steps, values)
    value = Uncertain.independent(mean[None], limits[None, :, 1], key, Source.MODEL)
    return Estimate._of(value.opened(is_open).reshape(values.shape[1:]))


def _unexplained(
    steps: Array, values: Array, std: Array, order: float | None, limit: Array
) -> str | None:
    """A concern if the estimates do not settle, or the last overturns the limit of the others."""
    rows = np.unique(steps, return_index=True)[1]
    steps = steps[rows]
    values = values[rows]
    std = std[rows]
    noise = 3 * np.hypot(std[1:], std[:-1]) + 1e4 * np.spacing(np.abs(values).max())
    change = np.abs(np.diff(values))
    spans = np.diff(np.log(steps))
    finer = max(len(spans) // 2, 1)
    settles = ((change - noise) / spans)[:finer].max() < 0.9 * ((change + noise) / spans)[
        finer:
    ].max()
    if not settles:
        return (
            "The estimates change as fast at the finest steps as at the coarsest, so they may have "
            "no limit, and the interval is open. Add finer steps, or give their std."
        )
    if _is_logarithmic(steps, values, noise):
        return (
            "The order of the error keeps falling, as for a power of log h, so the estimates may "
            "have no limit, and the interval is open. Add finer steps."
        )
    if len(steps) > (4 if order is None else 3):
        mean, spread = _limit(steps[1:] / steps[-1], values[1:], std[1:], order)
        if abs(mean - limit[0]) > 6 * np.hypot(spread, limit[1]) + noise[0]:
            return (
                "The finest estimate does not follow from the others, so the interval is open. "
                "Check order and std, and leave out steps too coarse or too fine to trust."
            )
    return None


def _is_logarithmic(steps: Array, values: Array, noise: Array) -> bool:
    """Whether the changes at the finest steps fall as a power of log h, and not of h.

    If they fall as |log h|^−a, the reciprocal of the observed order grows steadily with |log h|,
    at the rate 1/a. For a sum of powers of h it levels off.
    """
    change = np.diff(values[:6])
    if len(change) < 4 or np.ptp(np.sign(change)) or (np.abs(change) < 10 * noise[:5]).any():
        return False
    logs = np.log(steps[:6])
    slopes = np.abs(change) / np.diff(logs)
    logs = (logs[1:] + logs[:-1]) / 2
    orders = np.diff(np.log(slopes)) / np.diff(logs)
    if orders.min() <= 0:
        return False
    rates = -np.diff(1 / orders) / np.diff((logs[1:] + logs[:-1]) / 2)
    return bool(rates.min() > max(_LOGARITHMIC_RATE, 0.9 * rates.max()))


@dataclass(frozen=True)
class _Sequence:
    steps: Array
    y: Array
    noise: Array  # variances
    exact: bool
    remainders: Array  # the Gram matrix of g under each candidate

    def under(self, order: float) -> Array:
        """The log evidence, mean and variance of the limit for each candidate, as (3, B)."""
        size = self.steps**order
        remainders = np.concatenate([_beside_whole_powers(self.steps, order), self.remainders])
        grams = remainders * np.outer(size, size)
        amplitudes = [1.0] if self.exact else 10.0 ** np.arange(-3, 4)
        grams = np.concatenate([amplitude * grams for amplitude in amplitudes])
        batch, n = grams.shape[:2]
        y = np.broadcast_to(self.y[:, None], (batch, n, 1))
        kriging = Kriging(grams, np.tile(self.noise, (batch, 1)), y, np.ones((batch, n, 1)))
        none = np.zeros((batch, n, 1))
        limit = kriging.quadrature(none, np.ones((batch, 1, 1)), none[:, 0])
        quadratic_form = kriging.quadratic_form[:, 0]
        variance = limit.variance[:, 0]
        if self.exact:  # the amplitude is integrated out, which gives Student-t tails
            variance = variance * quadratic_form / max(n - 3, 0.5)
            quadratic_form = (n - 1) * np.log(quadratic_form)
        evidence = -(kriging.log_determinant + quadratic_form) / 2
        return np.array([evidence, kriging.coefficients[:, 0, 0], variance])


def _limit(steps: Array, values: Array, std: Array, order: float | None) -> tuple[float, float]:
    centre = values[steps.argmin()]
    scale = np.hypot(np.ptp(values), np.median(std))
    if not scale:
        return centre, 0.0
    smooth, rough = _remainders(steps)
    noise = (std / scale) ** 2 + (4 * np.spacing(np.abs(values).max()) / scale) ** 2
    y = (values - centre) / scale
    grams = np.array(smooth + rough)
    sequence = _Sequence(steps, y, noise, not std.any(), grams)
    weighted = [(1.0, sequence.under(order))] if order else []
    if not order or len(np.unique(steps)) > 3:
        share = _WRONG_ORDER if order else 1.0
        weighted += [(share * prior, each) for prior, each in _over_orders(sequence)]
    count = len(_beside_whole_powers(steps, 1.0)) + len(smooth)
    fits = np.reshape([each for _, each in weighted], (len(weighted), 3, -1, count + len(rough)))
    evidence, means, variances = fits.swapaxes(0, 1)
    evidence += np.log([prior for prior, _ in weighted])[:, None, None]
    prior = [(1 - _ROUGH) / count] * count + [_ROUGH / len(rough)] * len(rough)
    weights = special.softmax(evidence + np.log(prior)).ravel()
    means = means.ravel()
    stds = np.sqrt(variances.ravel() * (1 - 2 / TAIL_DOF))
    # Quantiles and not moments, since an order near zero can put the limit anywhere.
    mean = np.quantile(means, 0.5, weights=weights, method="inverted_cdf")

    def beyond(log_half: float) -> float:
        ends = (np.exp(log_half) + np.outer([1, -1], means - mean)) / stds
        return float(special.stdtr(TAIL_DOF, -ends).sum(axis=0) @ weights - 0.05)

    half = np.exp(optimize.brentq(beyond, -100, 100, xtol=1e-3))
    return centre + scale * mean, scale * half / half_width(0.95)


def _remainders(steps: Array) -> tuple[list[Array], list[Array]]:
    """Gram matrices of g, as a function of h or of h²: smooth ones, then rough ones."""
    smooth = []
    rough = []
    each = np.eye(len(steps))
    for h in (steps, steps**2):
        distance = np.abs(h[:, None] - h)
        total = h[:, None] + h
        # Entire functions, and those with singularities at negative h.
        analytic = [np.exp(-((distance / length) ** 2) / 2) for length in (0.5, 1, 3, 10, 50)]
        analytic += [1 + 1 / (1 + total / length) for length in (0.3, 1, 3, 10)]
        smooth += [gram + 1e-13 * each for gram in analytic]
        rough += [gram + erratic * each for gram in analytic[1:4] for erratic in (1e-6, 1e-2)]
        rough += [
            shape.profile(shape.rate * distance / length) + 1e-13 * each
            for shape in (Shape.MATERN12, Shape.MATERN52)
            for length in (0.3, 1, 5, 50)
        ]
    # Singularities leave powers of h that are not whole: Σ c_s h^s, with variances that fall
    # exponentially in s from the least power. That sum of (h h′)^s has a closed form.
    product = np.outer(steps, steps)
    rough += [
        1 + size * product**least / (1 - np.log(product)) + 1e-13 * each
        for least in (0, 0.25, 0.5)
        for size in (0.1, 1, 10)
    ]
    return smooth, rough


def _beside_whole_powers(steps: Array, order: float) -> Array:
    """Gram matrices of g where the error is h^order · a(h) + h^q · b(h), for a whole q.

    So it is for a quadrature rule at an algebraic singularity (Navot, 1961).
    """
    distance = steps[:, None] - steps
    product = np.outer(steps, steps)
    grams = [
        np.exp(-((distance / length) ** 2) / 2) * (1 + product ** (np.floor(order) + above - order))
        for length in (1, 3, 10, 50)
        for above in (1, 2)
    ]
    return np.asarray(grams + 1e-13 * np.eye(len(steps)))


def _over_orders(sequence: _Sequence) -> list[tuple[float, Array]]:
    """Prior mass and results: the usual orders, and a grid that closes in on the likeliest."""
    edges = np.linspace(*_ORDER_RANGE, 33)
    by_order: dict[float, Array] = {}
    for _ in range(5):
        middles = (edges[1:] + edges[:-1]) / 2
        by_order |= {order: sequence.under(order) for order in middles if order not in by_order}
        best = int(np.argmax([special.logsumexp(by_order[order][0]) for order in middles]))
        cells = list(zip(middles, np.diff(edges) / np.ptp(_ORDER_RANGE), strict=True))
        near = edges[max(best - 1, 0) : best + 3]
        edges = np.union1d(edges, np.linspace(near[:-1], near[1:], 4)[1:-1])
    # A cell stands for all its orders, so the limit is known no better than it moves across one.
    means = np.array([by_order[order][1] for order, _ in cells])
    for (order, _), move in zip(cells, np.gradient(means, axis=0), strict=True):
        by_order[order][2] += move**2
    usual = [(_USUAL_SHARE / len(_USUAL_ORDERS), sequence.under(order)) for order in _USUAL_ORDERS]
    return usual + [((1 - _USUAL_SHARE) * width, by_order[order]) for order, width in cells]
