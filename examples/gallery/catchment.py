from importlib.resources import files

import numpy as np
import pandas as pd
from scipy import stats
from spotpy.examples.hymod_python.hymod import hymod

import condquad as cq

path = files("spotpy.examples.hymod_python") / "hymod_input.csv"
record = pd.read_csv(path, sep=";", index_col="Date", parse_dates=True, dayfirst=True)
rain, evaporation, gauged = (record[name][:"2015"] for name in record)
LITRES = 1.783e6 / 86400  # a second, from a millimetre a day on the catchment


def flow(x, more_rain=0.0):
    """In each day of 2013 to 2015. The year before fills the stores."""
    wetter = (rain * (1 + more_rain)).tolist()
    return LITRES * np.array(hymod(wetter, evaporation.tolist(), *x.values())[366:])


def yearly_peak(x):
    return flow(x, 0.2).reshape(3, 365).max(axis=1).mean()


prior = {
    "storage": stats.uniform(1, 499),
    "spread": stats.uniform(0.1, 1.9),
    "quick share": stats.uniform(0.1, 0.89),
    "slow rate": stats.uniform(0.001, 0.099),
    "quick rate": stats.uniform(0.1, 0.89),
}

if __name__ == "__main__":
    flows = gauged["2013":]
    known = flows.where(flows.index.year < 2015)
    options = {"vectorized": False, "rng": 0}
    fit = cq.calibrate(flow, prior, observed=known, budget=256, **options)
    print(fit.to_frame().set_index("input")[["mean", "low", "high"]].round(3))
    fit.plot()[0].figure.savefig("catchment.png")

    band = fit.predict(noise=True).to_frame().set_index("Date")
    inside = flows.between(band["low"], band["high"])
    print(f"The band holds {inside['2015'].mean():.0%} of the flows of 2015")
    print("Yearly peak:", cq.integrate(yearly_peak, fit.x_dist, budget=48, **options))
