"""What a search may try, and when each kind of proposal applies."""

from dataclasses import dataclass
from enum import StrEnum

from .._kernels.kernels import Kernel
from .data import Data

_FEWEST_TO_TRANSFORM = 16  # runs
_FEWEST_THETA = 6  # distinct values, between which a sampled integral is interpolated


@dataclass(frozen=True)
class Kernels:
    """What the user fixed. None leaves the choice to the runs."""

    x: Kernel | None = None
    theta: Kernel | None = None

    @property
    def x_in_own_units(self) -> bool:
        return self.x is not None and self.x.lengthscale is not None

    @property
    def theta_in_own_units(self) -> bool:
        return self.theta is not None and self.theta.lengthscale is not None


@dataclass(frozen=True)
class SearchSpace:
    """The constraints that the user and the question put on the search for a model."""

    kernels: Kernels = Kernels()
    conditional: bool = False  # whether the model must have closed forms with some inputs held
    closed_form: bool = False  # whether it may not be integrated by sampling
    latent: bool = False  # whether it will be so in any case, which allows any coordinates
    noiseless: bool = False  # whether repeats have shown that f has no noise
    signed: bool = False  # whether the question is if f changes its sign
    pooled: bool = False  # whether one kernel serves all of a curve, which is quicker
    draft: bool = False  # whether it only steers a design


class Proposer(StrEnum):
    """Beside the scales and the kernels, which are always tried."""

    INPUT_POWERS = "powers of the inputs"
    OUTPUT_POWER = "a power of f"
    TREND = "a polynomial trend"
    ROTATION = "a rotation"
    LIMIT = "a floor or a jump in f"


def obstacle(proposer: Proposer, runs: Data, space: SearchSpace) -> str | None:
    """Why this proposer does not apply, if it does not."""
    measure = runs.measure
    kernels = space.kernels
    kernel_set = bool(kernels.x or kernels.theta)
    noise_told = runs.known_noise is not None
    lengthscale_set = kernels.theta_in_own_units or kernels.x_in_own_units
    rules: dict[str, object]
    if proposer is Proposer.INPUT_POWERS:
        rules = {"a lengthscale was set": lengthscale_set}
    elif proposer is Proposer.TREND:
        rules = {"a kernel was set": kernel_set, "the noise is given": noise_told}
    elif proposer is Proposer.ROTATION and not measure.free.any():
        rules = {
            "x does not vary, and θ is one number": runs.rotatable[1].sum() < 2,
            "there are labels": any(runs.levels),
            "a kernel was set": kernel_set,
            "it only interpolates": space.draft and not runs.x.size,
        }
    elif proposer is Proposer.ROTATION:
        rules = {
            "x has labels": any(measure.levels),
            "x has no normal scores": measure.by_value.any() and space.closed_form,
            "a lengthscale was set": lengthscale_set,
            "inputs are held fixed": space.conditional,
        }
    else:
        fewest_theta = max(_FEWEST_THETA, 4 * sum(runs.theta_levels))
        rules = {
            "x is not known": not runs.x.size,
            "a kernel was set": kernel_set or space.closed_form,
            "the noise is given": noise_told or runs.weights is not None,
            "repeats showed f to be exact": space.noiseless,
            "outputs share the model": runs.y.shape[1] > 1,
            "the runs are few": len(runs) < _FEWEST_TO_TRANSFORM,
            "runs share their seeds": any(block.levels for block in measure.blocks),
            # A transform is judged by leaving out single runs.
            "runs share their inputs": runs.clusters.by_x,
            "θ has few values": runs.theta.size and len(runs.group_sizes) < fewest_theta,
        }
        if proposer is Proposer.LIMIT:
            rules["inputs are held fixed"] = space.conditional
        else:
            rules["a limit asks if f changes its sign"] = space.signed
            rules = {"f is not of one sign": space.latent or runs.log_sizes is None} | rules
    return next((reason for reason, holds in rules.items() if holds), None)


def skipped_proposers(runs: Data, space: SearchSpace) -> dict[str, str]:
    if not runs.x.size:
        return {}
    reasons = {proposer.value: obstacle(proposer, runs, space) for proposer in Proposer}
    if runs.log_sizes is None:  # which is no restriction, and not worth a line
        del reasons[Proposer.OUTPUT_POWER]
    return {name: reason for name, reason in reasons.items() if reason}
