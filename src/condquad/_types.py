"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Stands for a result of −inf, so that runs can be stored and compared as finite numbers.
MINUS_INFINITY = -1.2345678987654321e100

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Complex: TypeAlias = NDArray[np.complex128]
Mask: TypeAlias = NDArray[np.bool_]
RandomState: TypeAlias = int | np.random.Generator | None

# SciPy's distributions share no base class, so they are checked when they are read.
Distribution: TypeAlias = Any
