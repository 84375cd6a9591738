import numpy as np
import pandas as pd
from scipy import stats

import condquad as cq

BOYS = 763
IN_BED = [3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4]
DAYS = pd.date_range("1978-01-22", periods=len(IN_BED))


def epidemic(x, days, cut=0.0):
    """The boys in bed on each day, and all who fell ill. Contacts are cut after the second day."""
    well, ill, in_bed = BOYS - x["first"], x["first"], []
    for step in range(1, 20 * days + 1):
        rate = x["contacts"] * (1 - cut * (step > 40))
        new = -well * np.expm1(-rate * ill / BOYS / 20)
        well, ill = well - new, ill * np.exp(-1 / x["days ill"] / 20) + new
        if step % 20 == 0:
            in_bed.append(ill)
    return np.transpose(in_bed), BOYS - well


def projection(x, theta):
    in_bed, cases = epidemic(x, 120, theta["cut"])
    return {"cases": cases, "peak": in_bed.max(axis=1)}


prior = {
    "contacts": stats.lognorm(0.4, scale=1.5),
    "days ill": stats.lognorm(0.4, scale=2.5),
    "first": stats.lognorm(0.7, scale=1),
}

if __name__ == "__main__":
    fit = cq.calibrate(
        lambda x: {"in bed": epidemic(x, 14)[0]},
        prior,
        observed={"in bed": pd.Series(IN_BED, DAYS)},
        budget=48,
        rng=0,
    )
    for row in fit.to_frame().itertuples():
        print(f"{row.input}: {row.mean:.2f} ± {row.std:.2f}")
    fit.plot()[0].figure.savefig("influenza.png")

    policy = cq.parametric(projection, fit.x_dist, {"cut": stats.uniform(0, 0.6)}, budget=64, rng=0)
    for cut in (0.3, 0.4, 0.5):
        averted = 1 - policy["cases"]({"cut": cut}) / policy["cases"]({"cut": 0.0})
        overflow = policy["peak"].outcome({"cut": cut}).probability(above=150)
        print(f"Cut {cut:.0%}: averted {averted}, over 150 beds {overflow}")
