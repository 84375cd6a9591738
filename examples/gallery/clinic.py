import ciw
import numpy as np
from scipy import special, stats

import condquad as cq

PATIENTS = 60


def clinic(z, rate):
    """Minutes that a patient waits, for a nurse and then for one of two doctors."""
    gaps = stats.expon.ppf(special.ndtr(z[0])) * 60 / rate
    nurse, doctor = 5 * np.exp(0.4 * z[1]), 10 * np.exp(0.5 * z[2])
    network = ciw.create_network(
        arrival_distributions=[ciw.dists.Sequential([*gaps, np.inf]), None],
        service_distributions=[ciw.dists.Sequential(list(times)) for times in (nurse, doctor)],
        routing=[[0.0, 1.0], [0.0, 0.0]],
        number_of_servers=[1, 2],
    )
    day = ciw.Simulation(network)
    day.simulate_until_max_customers(PATIENTS)
    return sum(record.waiting_time for record in day.get_all_records()) / PATIENTS


draws, rates = cq.Draws((3, PATIENTS)), {"arrivals an hour": stats.uniform(4, 6)}


def study(seed):
    def f(z, theta):
        return clinic(z, theta["arrivals an hour"])

    return cq.parametric(f, draws, rates, budget=256, vectorized=False, rng=seed)


if __name__ == "__main__":
    posterior = study(0)
    print("Arrivals an hour at which the mean wait is 15 minutes:", limit := posterior.crossing(15))
    posterior.plot(answer=limit).figure.savefig("clinic.png")
