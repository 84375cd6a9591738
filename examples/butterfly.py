"""The loss on a butterfly option if the price is shocked upwards by 20% a year from now."""

import numpy as np
from scipy import stats

import condquad as cq


def a_year_on(price):
    return stats.lognorm(0.3, scale=price * np.exp(-(0.3**2) / 2))


def payoff(price):
    return np.maximum(50 - np.abs(price - 100), 0)


def loss(final_price, price):
    return payoff(final_price) - payoff(1.2 * final_price)


posterior = cq.parametric(loss, a_year_on, a_year_on(100), budget=256, rng=0)
print("loss at a price of 120:", posterior(120))
print("expected positive loss:", posterior.expect(lambda i: np.maximum(i, 0)))
posterior.plot().figure.savefig("butterfly.png")
