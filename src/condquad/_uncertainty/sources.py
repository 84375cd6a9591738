"""The named sources of error, and the keys that say which results share one."""

import hashlib
from enum import StrEnum

import numpy as np

from .._types import Array


class Source(StrEnum):
    """A cause of error, as the error budget names it."""

    MODEL = "model"  # what the emulator does not know of f between the runs
    DISAGREEMENT = "disagreement"  # the spread between candidate models
    NOISE = "noise"  # in f's results
    ROWS = "rows"  # of a table that is a sample
    INTEGRATION = "integration"  # quasi-Monte Carlo, finite differences and rounding
    UNSEEN = "unseen"  # what no run has come near
    CALIBRATION = "calibration"  # the error of a calibrated x_dist
    POSTERIOR = "posterior"  # what the observations of a calibration leave open
    GIVEN = "given"  # a std that the user stated


def key_of(*parts: Array | str | int) -> int:
    """A number that depends on these alone, so that it is the same in every process."""
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part, "<f8").data.cast("B") if part.size else b"")
        else:
            digest.update(str(part).encode())
        digest.update(b"\0")
    return int.from_bytes(digest.digest())
