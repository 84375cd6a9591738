"""Some outputs of a fit, under some distribution of x."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from .._arrays.layout import Layout
from .._emulators.data import Data
from .._measures.family import Family
from .._measures.substituted import Substituted
from .._measures.target import Targets
from .._quadrature.expectation import Expectation
from .._quadrature.extrapolation import FailedChecks
from .._quadrature.fit import Fit
from .._types import Array, Distribution, Indices
from .._uncertainty.uncertain import Uncertain


@dataclass(frozen=True)
class Finding:
    """A check that failed, and what it adds to the error. The text only explains that."""

    text: str  # empty where nothing is amiss
    column: int | None = None  # of the output that it is about, if not about the runs
    std: float = 0.0  # in the units of that output
    open_ends: tuple[bool, bool] = (False, False)
    factor: float = 1.0
    pressing: bool = True  # whether more runs may clear it


@dataclass(frozen=True, eq=False)
class View:
    """The outputs `columns` of a fit, under some distribution of x, with the checks that failed."""

    fit: Fit
    columns: Indices
    outputs: Layout
    theta: Layout  # in which questions are asked, which may hold more constants than the fit's
    substituted: Substituted | None = None
    other: Expectation | None = None  # over those
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, fit: Fit) -> "View":
        return cls(fit, np.arange(fit.outputs.dim), fit.outputs, fit.family.theta)

    @property
    def targets(self) -> Targets:
        return self.substituted or self.fit.family

    @property
    def whole(self) -> Expectation:
        """The expectation of all the fit's outputs."""
        return self.other or self.fit.expectation

    def select(self, columns: Indices, outputs: Layout) -> "View":
        return replace(self, columns=self.columns[columns], outputs=outputs)

    def selected(self, expectation: Expectation) -> Expectation:
        """This view's outputs, from an expectation of all of them."""
        if self.outputs is expectation.outputs:
            return expectation
        return expectation.select(self.columns, self.outputs)

    @cached_property
    def expectation(self) -> Expectation:
        within = replace(self.whole.range, layout=self.theta)
        return replace(self.selected(self.whole), range=within, failed_checks=self._failed_checks())

    def _failed_checks(self) -> FailedChecks:
        total = FailedChecks.none(self.outputs.dim)
        for finding in self.findings:
            if (column := finding.column) is not None:
                total.std[column] = np.hypot(total.std[column], finding.std)
                total.open_ends[:, column] |= finding.open_ends
        return replace(total, factor=prod(finding.factor for finding in self.findings))

    def family_with_inputs(self, question: str) -> Family:
        family = self.fit.family
        if not (self.fit.runs.x.size and isinstance(family, Family)):
            raise TypeError(
                f"{question} needs a model of f over x, and this fit has none. Give fit both x and "
                "x_dist."
            )
        if family.transformed:
            raise TypeError(
                f"{question} needs a model of f over x, and under a Transform, or a Copula of "
                "discrete marginals, it is over the draws behind x. Give the base as x_dist, and "
                "apply phi in f."
            )
        return family

    def under(self, x_dist: Distribution) -> "View":
        targets = Substituted(self.family_with_inputs("under"), x_dist, self.fit.table.theta)
        return replace(self, substituted=targets, other=self.fit.emulated.over(targets))

    @property
    def table(self) -> Data:
        """The runs of these outputs, with x as the distribution that is averaged over sees it."""
        table = self.fit.table
        if self.outputs is not self.fit.outputs:
            table = table.outputs(self.columns)
        if not (other := self.substituted):
            return table
        return replace(table, x=table.x[:, other.columns], measure=other.at_runs, at=other.rows)

    @property
    def answering(self) -> Fit:
        """The fit that answers: under another distribution, always a model of f."""
        return self.fit.emulated if self.substituted else self.fit

    def groups(self) -> tuple[Array, Uncertain] | None:
        """After a two-stage fit, the groups' θ, and their own integrals, (T, k)."""
        if not (stages := self.answering.stages):
            return None
        theta = stages[0].first.theta
        numbers = np.arange(len(theta), dtype=float)[:, None]
        return theta, self.selected(self.fit.stage_one).predict(numbers)
