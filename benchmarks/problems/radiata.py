"""The radiata pine regressions (Williams 1959), whose power posteriors are conjugate."""

import numpy as np
from scipy import special

PRIOR_MEAN, PRIOR_PRECISION = np.array([3000.0, 185.0]), np.diag([0.06, 6.0])
SHAPE, RATE = 3.0, 2 * 300.0**2


class Regression:
    """Draws are (α, β, log τ)."""

    def __init__(self, covariate, response):
        self.design = np.column_stack([np.ones(len(response)), covariate - covariate.mean()])
        self.response = response

    def _update(self, t):
        x, y = self.design, self.response
        precision = PRIOR_PRECISION + t * x.T @ x
        mean = np.linalg.solve(precision, PRIOR_PRECISION @ PRIOR_MEAN + t * x.T @ y)
        misfit = t * y @ y + PRIOR_MEAN @ PRIOR_PRECISION @ PRIOR_MEAN - mean @ precision @ mean
        return mean, precision, SHAPE + t * len(y) / 2, RATE + misfit / 2

    def log_evidence(self):
        def log_mass(_, precision, shape, rate):
            return (
                special.gammaln(shape) - shape * np.log(rate) - np.linalg.slogdet(precision)[1] / 2
            )

        return (
            log_mass(*self._update(1))
            - log_mass(*self._update(0))
            - len(self.response) / 2 * np.log(2 * np.pi)
        )

    def sample(self, t, size, rng):
        """The log likelihood, the draws and their scores."""
        mean, precision, shape, rate = self._update(t)
        tau = rng.gamma(shape, 1 / rate, size)
        offsets = (
            rng.multivariate_normal([0, 0], np.linalg.inv(precision), size) / np.sqrt(tau)[:, None]
        )
        squares = ((self.response - (mean + offsets) @ self.design.T) ** 2).sum(axis=1)
        log_likelihood = len(self.response) / 2 * np.log(tau / (2 * np.pi)) - tau * squares / 2
        pull = offsets @ precision
        score = np.column_stack(
            [-tau[:, None] * pull, shape + 1 - tau * (rate + (pull * offsets).sum(axis=1) / 2)]
        )
        return log_likelihood, np.column_stack([mean + offsets, np.log(tau)]), score

    def ladder(self, temperatures, size, rng):
        return [
            np.array(part)
            for part in zip(*(self.sample(t, size, rng) for t in temperatures), strict=True)
        ]


def stepping_stone(temperatures, log_likelihood):
    terms = special.logsumexp(np.diff(temperatures)[:, None] * log_likelihood[:-1], axis=1)
    return (terms - np.log(log_likelihood.shape[1])).sum()
