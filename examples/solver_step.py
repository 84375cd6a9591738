"""The peak of an SIR epidemic as the step of Euler's method goes to zero."""

import numpy as np
from sir import f

import condquad as cq

rate, steps = 0.3, 0.5 ** np.arange(5)
peaks = [f(rate, None, step) for step in steps]
print("finest step:", peaks[-1])
print("limit:      ", cq.extrapolate(steps, peaks, order=1))

threshold = 1e5 * 0.05 / rate
print("exact:      ", 1e5 - threshold * (1 + np.log((1e5 - 50) / threshold)))
