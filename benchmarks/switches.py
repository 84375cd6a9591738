"""Turning one part of the library off, by patching it in the process that measures it."""

import pkgutil
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest import mock

import numpy as np

from condquad._emulators.hidden_inputs import fullest_form
from condquad._emulators.search_space import Proposer, obstacle
from condquad._emulators.weighing import Weighing, weigh
from condquad._measures.sobol import sobol_scores
from condquad._quadrature.variance_reduction import ImportanceDensity


@dataclass(frozen=True)
class Switch:
    """Names are below `condquad`, and are those by which the callers look a function up."""

    patches: dict[str, object]
    witness: str  # a function or a property whose calls show whether the part is at work
    shows: Callable[..., object] = lambda *_: True  # of a call's result and then its arguments

    @contextmanager
    def off(self):
        with ExitStack() as stack:
            for name, replacement in self.patches.items():
                stack.enter_context(mock.patch(f"condquad.{name}", replacement))
            yield

    def watched(self, report):
        """A context that changes no result, and calls `report` whenever the part is at work."""
        original = pkgutil.resolve_name(f"condquad.{self.witness}")
        is_property = isinstance(original, property)

        def watch(*arguments, **keywords):
            result = (original.fget if is_property else original)(*arguments, **keywords)
            if self.shows(result, *arguments):
                report()
            return result

        return mock.patch(f"condquad.{self.witness}", property(watch) if is_property else watch)


def _proposer(chosen):
    def barred(proposer, runs, space):
        return "it is turned off" if proposer is chosen else obstacle(proposer, runs, space)

    callers = ("search_space", "search.tuner", "limits")
    patches = {f"_emulators.{caller}.obstacle": barred for caller in callers}
    if chosen is Proposer.LIMIT:  # it is always considered, but seldom kept
        return Switch(
            patches, "_emulators.building.with_limits", lambda kept, plain, *_: kept is not plain
        )
    return Switch(
        patches,
        "_emulators.search.tuner.obstacle",
        lambda reason, proposer, *_: proposer is chosen and not reason,
    )


def _best_alone(members, variances=None):
    weights = np.eye(len(members))[weigh(members, variances).for_mean.argmax()]
    return Weighing(weights, weights)


SWITCHES = {
    # Barring their proposer would also stop the search for a power of f.
    "Powers of the inputs": Switch(
        {"_emulators.coordinates.Coordinates.power_warps": {}},
        "_emulators.search.kernels.on_logarithms",
        lambda candidate, *_: candidate.powers,
    ),
    "A power of f": _proposer(Proposer.OUTPUT_POWER),
    "Trend": _proposer(Proposer.TREND),
    "Rotation": _proposer(Proposer.ROTATION),
    "Floor or jump": _proposer(Proposer.LIMIT),
    "Stacking": Switch(
        {"_emulators.stack.weigh": _best_alone},
        "_emulators.stack.weigh",
        lambda weights, *_: np.count_nonzero(weights.for_spread) > 1,
    ),
    "Noise shape": Switch(
        {"_emulators.noise.fit_shape": lambda *_: None},
        "_emulators.noise.fit_shape",
        lambda shape, *_: shape is not None,
    ),
    "Control variates": Switch(
        {"_emulators.data.Data.controls": lambda runs, *_: runs.x[:, :0]},
        "_emulators.data.Data.controls",
        lambda controls, *_: controls.size,
    ),
    "Main effects": Switch(
        {"_emulators.main_effects._drifting": lambda _: []},
        "_emulators.main_effects._drifting",
        lambda terms, *_: terms,
    ),
    "Unresolved detail": Switch(
        {"_emulators.gp.variance_along_theta": lambda *_: 0.0},
        "_emulators.gp.variance_along_theta",
        lambda variance, *_: variance.any(),
    ),
    "Binning": Switch(
        {"_emulators.search.selection.should_bin": lambda _: False},
        "_emulators.search.selection.by_binning",
    ),
    "A curve's own kernel": Switch(
        {"_emulators.building.model_coefficients": lambda plain, *_: plain},
        "_emulators.building.model_coefficients",
        lambda kept, plain, *_: kept is not plain,
    ),
    "Hidden inputs": Switch(
        {"_emulators.building.likeliest_form": lambda runs, _: fullest_form(runs)},
        "_emulators.building.likeliest_form",
        lambda seen, runs, _: seen is not runs,
    ),
    "Variance reduction in QMC": Switch(
        {
            "_quadrature.qmc.with_product_control": lambda values, _, weights, __: (
                weights[:, None] * values
            ),
            "_quadrature.qmc.ImportanceDensity.fitted": lambda _, __, normals: (
                ImportanceDensity.widened(normals.shape[1])
            ),
        },
        "_quadrature.qmc.with_product_control",
        lambda _, *arguments: arguments[3] is not None,
    ),
    "Active design": Switch(
        {"_design.schedule.Schedule.active": False}, "_design.active.ActiveDesign.propose"
    ),
    "Emphasis on roughness": Switch(
        {"_design.active._roughness": lambda *_: 1.0}, "_design.active._roughness"
    ),
    "Falling back to Sobol points": Switch(
        {"_design.active.ActiveDesign.is_blind": False},
        "_design.active.ActiveDesign.is_blind",
        lambda blind, *_: blind,
    ),
    "Candidates in the tails": Switch(
        {
            "_design.active.wide_scores": lambda measure, count, seed: sobol_scores(
                measure.dim, 0, count, seed
            ),
        },
        "_design.active.wide_scores",
    ),
}
