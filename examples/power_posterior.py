"""A power posterior's mean at a temperature with no draws, and the model's log evidence.

The prior is N(0, 1) and one observation, 2, has variance 1/4, so all answers are known.
"""

import numpy as np
from scipy import stats

import condquad as cq

rng = np.random.default_rng(0)


def draws_and_scores(temperatures):
    precision = 1 + 4 * temperatures[:, None]
    offsets = rng.normal(size=(len(temperatures), 32)) / np.sqrt(precision)
    return 8 * temperatures[:, None] / precision + offsets, -precision * offsets


easy = np.linspace(0.1, 0.85, 10)
x, score = draws_and_scores(easy)
posterior = cq.fit(x.ravel(), theta=easy.repeat(32), x=x.ravel(), score=score.ravel())
print("mean at t = 1, from t ≤ 0.85:", posterior(1.0), "exact:", 8 / 5)

ladder = np.linspace(0, 1, 10) ** 3
x, score = draws_and_scores(ladder)
evidence = cq.log_evidence(ladder, stats.norm.logpdf(2, x, 0.5), draws=x, score=score)
print("log evidence:", evidence, "exact:", stats.norm.logpdf(2, 0, np.sqrt(1.25)))
