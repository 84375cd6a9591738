"""What is known about I(θ), and about f, after the runs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.outputs import shape_of
from .._arrays.reading import read_draws, read_points
from .._checks.fit_checks import (
    advice_on_rules,
    checked_entry,
    checked_view,
    diagnose,
    diagnose_entry,
)
from .._checks.fit_view import View
from .._errors import warn
from .._estimates.diagnostics import Diagnostics, as_concern
from .._estimates.estimate import Estimate
from .._measures.family import read_fixed
from .._measures.measure import Measure
from .._measures.substituted import replacing
from .._quadrature.fit import Fit
from .._questions.one_way import OneWay, one_way
from .._questions.shapley_effects import shapley_effects
from .._questions.sobol_indices import SobolIndices, both_orders
from .._threads import one_thread
from .._types import Array, Distribution, Indices
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add
from .apply import applied_view
from .failures import failure_rate
from .outcome import Outcome
from .response import Response
from .saving import Origin, Step, Unsaved


@dataclass(frozen=True, eq=False)
class Groups:
    """Stage I of a two-stage fit: each distinct θ, its number of runs, and its integral."""

    theta: Any
    size: Indices
    mean: Array
    variance: Array


class Posterior(Response):
    """I(θ) for every θ, with its uncertainty. Made by `parametric`, `fit` and `Study.fit`.

    It is a `Response` that also holds the model of f, and so has `predict`, `under` and `outcome`.
    """

    def __init__(self, view: View, theta_measure: Measure | None, diagnostics: Diagnostics) -> None:
        super().__init__(view.expectation, [theta_measure] if theta_measure else [], diagnostics)
        self._view = view
        self._fit = view.fit
        self._origin: Origin = Unsaved()

    def __getitem__(self, name: str) -> "Posterior":
        """The posterior of one entry of the dict that f returns."""
        view = checked_entry(self._view.select(*self._entry(name)))
        entry = Posterior(view, self._theta_measure, diagnose_entry(self.diagnostics, view))
        entry._goal = self._goal
        entry._origin = self._origin.then(Step(entry=name))
        return entry

    def _groups(self) -> tuple[Array, Uncertain] | None:
        return self._view.groups()

    @property
    def groups(self) -> Groups | None:
        """Each group's mean and variance after a two-stage fit; otherwise None."""
        if not (groups := self._groups()):
            return None
        theta, value = groups
        value = value.reshape((len(theta), *shape_of(self._function.outputs)))
        sizes = self._fit.stages[0].first.sizes
        return Groups(self._theta.present(theta), sizes, value.mean, value.std**2)

    def outcome(self, theta: Any = None) -> Outcome:
        """The spread of f itself at θ, noise included: `probability`, `quantile` and `std`.

        With θ left out, each of those is a `Response`. For the spread of the mean I(θ) over
        random θ, see `tail_probability` and `quantile`.
        """
        if theta is None and self._theta.dim:
            return Outcome(self._view, self._theta_dists, self.diagnostics, None)
        points, lead = self._read(theta)
        return Outcome(self._view, self._theta_dists, self._checked_at(points), (points, lead))

    def failure_rate(self) -> Response:
        """The chance that a run gives no result, as a function of θ.

        It needs a study with ``skip_failed=True`` whose failed runs cluster in x or θ.
        """
        return Response(failure_rate(self._view), self._theta_dists, self.diagnostics)

    def predict(self, x: Any, theta: Any = None) -> Estimate:
        """f at these inputs. The interval allows for the noise of one run."""
        view = self._view
        family = view.family_with_inputs("predict")
        where, lead = self._read(theta)
        inputs, single = read_points(x, "x", family.layout)
        if len(inputs) != 1 != len(where) != len(inputs):
            raise ValueError(
                f"x has {len(inputs)} rows and theta has {len(where)}. Give one, or one for each."
            )
        count = len(where) if len(inputs) == 1 else len(inputs)
        where = np.broadcast_to(where, (count, where.shape[1]))
        points = np.hstack([where, np.broadcast_to(inputs, (count, inputs.shape[1]))])
        joint = self._fit.emulated
        function = view.selected(joint.pointwise)
        diagnostics = self.diagnostics._warned(function.concerns(points))
        target = function.targets.target(points)
        std = joint.noise(target)[:, view.columns]
        draws = {
            column: np.broadcast_to(given, (count, *given.shape[1:]))
            for column, given in read_draws(x, family.layout).items()
        }
        explained = joint.control_effect(target, draws)[:, view.columns]
        noise = Uncertain.independent(explained, std, key_of(joint.key, points), Source.NOISE)
        value = add(function.predict(points), noise).within(*function.bounds)
        return self._estimate(value, where, lead if single else (count,), diagnostics)

    def sobol_indices(self, theta: Any = None, *, of: Any = None) -> SobolIndices:
        """The shares of the variance of f that its inputs explain at θ, with no new runs.

        Parameters
        ----------
        theta : optional
            One point, or up to 200, which add a first axis.
        of : input, list of inputs, or list or dict of such lists, optional
            Groups, as in `evppi`. By default each input, with dependent ones taken together.

        Returns
        -------
        SobolIndices

        Notes
        -----
        If f is noisy, the indices are those of its mean at each x.

        References
        ----------
        Marrel and others, "Calculations of Sobol indices for the Gaussian process metamodel",
        Reliability Engineering and System Safety 94 (2009).
        """
        points, lead = self._read(theta)
        return SobolIndices._of(both_orders(self._view, points, lead, of, self._checked_at(points)))

    def shapley_effects(self, theta: Any = None, *, of: Any = None) -> Estimate:
        """Shares of the variance of f at θ that sum to one, for dependent inputs too.

        The inputs lie along the last axis. `of` is as in the function `shapley_effects`.
        """
        points, lead = self._read(theta)
        return shapley_effects(self._view, points, lead, of, self._checked_at(points))

    def one_way(self, theta: Any = None) -> OneWay:
        """I at one θ, with each input in turn held at its 2.5% and 97.5% points.

        Returns
        -------
        OneWay
            Its plot is a tornado.

        Notes
        -----
        The other inputs are averaged over, given the one that is held. Labels, and the columns of
        a table or a multivariate t, are left out, with a note.

        References
        ----------
        McCabe and others, "One-way sensitivity analysis for probabilistic cost-effectiveness
        analysis", PharmacoEconomics 38 (2020).
        """
        self._view.family_with_inputs("one_way")
        points, _ = self._read(theta)
        if len(points) != 1:
            raise ValueError(f"theta has {len(points)} points, and one_way takes one. Give one.")
        return one_way(self._view, points, self(theta))

    def under(self, x_dist: Distribution = None, *, theta_dist: Distribution = None) -> "Posterior":
        """The same model of f under other distributions, with no new runs and no new fit.

        Parameters
        ----------
        x_dist : distribution or callable, optional
            What to average f over, with the inputs of the runs. A constant holds an input fixed.
        theta_dist : distribution, optional
            What `expect` and the risk measures average over, and where optima are sought, such as
            new scenarios. A constant holds a parameter fixed.

        Returns
        -------
        Posterior
            Its errors keep their correlation with this one's. Its intervals widen where `x_dist`
            has weight and the runs have none.
        """
        if x_dist is None and theta_dist is None:
            raise TypeError("x_dist is None. Give the new distribution of x, or theta_dist.")
        view = self._view
        measure = self._theta_measure
        if theta_dist is not None:
            measure = replacing(read_fixed(theta_dist, "theta_dist", "theta"), self._theta)
            view = replace(view, theta=measure.layout)
        if x_dist is None:
            other = Posterior(view, measure, self.diagnostics)
        else:
            view = checked_view(view.under(x_dist))
            inherited = [c for c in self.diagnostics.concerns if as_concern(c).about == "runs"]
            other = warn_of_concerns(Posterior(view, measure, diagnose(view, inherited)))
        other._origin = self._origin.then(Step(x_dist=x_dist, theta_dist=theta_dist))
        return other

    def apply(self, g: Callable[[Any, Any, Any], Any]) -> "Posterior":
        """The posterior of a cheap, known function of f's result, from the same runs.

        Its mean is E[g(f(X, θ), X, θ)]. If a simulator ends in a minimum, a clip, a switch of
        regime or a payoff, let f return its smooth parts and apply that rule here. The kink or the
        jump then costs no runs.

        Parameters
        ----------
        g : callable
            ``g(y, x, theta)`` gets n results of f and their inputs, in the declared forms, with
            None for an x or a θ that there is not. It returns what an f may.

        Returns
        -------
        Posterior
            It answers every question, and serves in a `goal`. It cannot be saved, as g is code.

        Notes
        -----
        g is applied to each sample path of the model. If f is noisy, it is applied to the runs,
        noise and all, and those are fitted afresh.

        References
        ----------
        Astudillo and Frazier, "Bayesian optimization of composite functions", ICML (2019).
        """
        with one_thread():
            view = checked_view(applied_view(self._view, g))
        inherited = [
            concern for concern in self.diagnostics.concerns if as_concern(concern).about == "runs"
        ]
        other = Posterior(view, self._theta_measure, diagnose(view, inherited))
        other._origin = Unsaved(
            "g is code. Save the posterior that it came from, and apply g again"
        )
        return warn_of_concerns(other)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the runs, the distributions and the model to a study file, which `load` opens.

        It writes all or nothing, and does not replace a file that holds other runs.
        """
        self._origin.save(path, self.diagnostics)


def posterior_of(
    fit: Fit,
    theta_measure: Measure | None,
    concerns: Sequence[str] = (),
    notes: Sequence[str] = (),
    options: bool = False,
) -> Posterior:
    """`concerns` and `notes` are those of `diagnose`, and `options` that of `checked_view`."""
    view = checked_view(View.of(fit), options)
    return Posterior(view, theta_measure, diagnose(view, concerns, [*notes, *advice_on_rules(fit)]))


def warn_of_concerns(posterior: Posterior) -> Posterior:
    for concern in posterior.diagnostics.concerns:
        warn(concern)
    return posterior
