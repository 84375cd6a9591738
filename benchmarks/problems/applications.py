"""Other people's simulators, each with uncertain inputs x and one design or policy variable θ.

They need the `applications` extra. applications.json holds I at six θ, from scrambled Sobol
points, with its standard error, and the peers' errors at two budgets.
"""

import json
from functools import cache, wraps
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.problems.formulas import between
from benchmarks.problems.reference import Problem

KNOWN = json.loads(Path(__file__).with_suffix(".json").read_text())
PROBLEMS = {}


def simulator(theta_dist, x_dist):
    def register(f):
        known = KNOWN[f.__name__]
        truths = dict(zip(known["theta"], known["mean"], strict=True))
        PROBLEMS[f.__name__] = Problem(f, x_dist, theta_dist, np.vectorize(truths.__getitem__))
        return f

    return register


def by_row(run):
    @wraps(run)
    def f(x, theta):
        rows = zip(np.asarray(x).tolist(), np.asarray(theta).tolist(), strict=True)
        return np.array([run(*row) for row in rows], dtype=float)

    return f


def lognormal(median, sigma):
    return stats.lognorm(sigma, scale=median)


def triangle(low, mode, high):
    return stats.triang((mode - low) / (high - low), low, high - low)


def gumbel(mean, sd):
    return stats.gumbel_r(mean - 0.45005 * sd, 0.7797 * sd)


def weibull(shape, scale):
    return stats.weibull_min(shape, scale=scale)


@simulator(between(0.15, 0.35), [
    lognormal(0.035, 0.25),  # flow, m³/s
    stats.norm(900, 15),  # density, kg/m³
    lognormal(0.06, 0.35),  # viscosity at 20 °C, Pa s
    triangle(5, 15, 35),  # oil temperature, °C
    stats.loguniform(2e-5, 5e-4),  # roughness, m
    stats.expon(scale=0.002),  # wax on the wall, m
    between(10, 40),  # fittings' loss coefficient
])  # fmt: skip
@by_row
def pipeline(x, diameter):
    """Pressure drop (bar) in 5 km of crude line, laminar or turbulent; θ is the diameter (m)."""
    import fluids

    flow, density, viscosity, celsius, roughness, wax, fittings = x
    bore = diameter - 2 * wax
    speed = flow / (np.pi * bore**2 / 4)
    viscosity *= np.exp(-0.045 * (celsius - 20))
    reynolds = fluids.Reynolds(V=speed, D=bore, rho=density, mu=viscosity)
    friction = fluids.friction_factor(reynolds, roughness / bore)
    return fluids.dP_from_K(fluids.K_from_f(friction, 5000, bore) + fittings, density, speed) / 1e5


@cache
def _weather():
    table = files("spotpy") / "examples/hymod_python/hymod_input.csv"
    return np.loadtxt(table, delimiter=";", skiprows=1, usecols=(1, 2), max_rows=366).T


@simulator(between(0.8, 1.4), [  # the priors of spotpy's own example
    between(1, 500),  # greatest storage, mm
    between(0.1, 2),  # its spatial variability
    between(0.1, 0.99),  # share of quick flow
    between(0.001, 0.1),  # slow reservoir's rate, 1/day
    between(0.1, 0.99),  # quick reservoirs' rate, 1/day
])  # fmt: skip
@by_row
def flood(x, factor):
    """HYMOD's peak daily flow (l/s) in a year of recorded weather; θ multiplies the rain."""
    from spotpy.examples.hymod_python.hymod import hymod

    rain, evaporation = _weather()
    return max(hymod((factor * rain).tolist(), evaporation.tolist(), *x)) * 1.783e6 / 86400


@simulator(between(0.3, 1.5), [
    lognormal(1, 0.2),  # process gain
    lognormal(10, 0.2),  # main lag, s
    lognormal(2, 0.3),  # valve lag, s
    between(0.5, 1.5),  # sensor lag, s
    triangle(1, 2, 4),  # dead time, s
])  # fmt: skip
@by_row
def overshoot(x, gain):
    """Step overshoot (%) of a PI loop round a process with dead time; θ is its gain."""
    import control

    process, main, valve, sensor, delay = x
    above, below = control.pade(delay, 3)
    above = np.convolve(above, [10 * gain * process, gain * process])
    for factor in ([10, 0], [main, 1], [valve, 1], [sensor, 1]):
        below = np.convolve(below, factor)
    loop = control.tf(above, np.polyadd(below, above))
    return 100 * max(control.step_response(loop, np.linspace(0, 100, 201)).outputs.max() - 1, 0)


@simulator(between(0, 300), [
    stats.norm(2300, 35),  # alkalinity, µmol/kg
    stats.norm(2080, 45),  # dissolved inorganic carbon, µmol/kg
    triangle(5, 15, 28),  # °C
    stats.norm(34.5, 0.8),  # salinity
    lognormal(5, 0.7),  # silicate, µmol/kg
    lognormal(0.5, 0.6),  # phosphate, µmol/kg
])  # fmt: skip
def seawater(x, dose):
    """Surface seawater's pCO2 (µatm); θ is the alkalinity added (µmol/kg)."""
    import PyCO2SYS

    alkalinity, carbon, celsius, salinity, silicate, phosphate = x.T
    return PyCO2SYS.sys(
        alkalinity + dose, carbon, 1, 2, salinity=salinity, temperature=celsius,
        total_silicate=silicate, total_phosphate=phosphate, opt_buffers_mode=0,
    )["pCO2"]  # fmt: skip


@simulator(between(5_000, 25_000), [
    *[lognormal(2.1e8, 0.05)] * 2,  # moduli of columns and beams, kPa
    *[lognormal(1, 0.05)] * 4,  # each column's inertia over its nominal
    *[lognormal(2.3e-4, 0.08)] * 2,  # each beam's inertia, m⁴
    *[lognormal(2e4, 0.6)] * 2,  # each footing's rotational stiffness, kNm/rad
    gumbel(30, 10),  # wind at the floor, kN
    gumbel(18, 6),  # wind at the roof, kN
])  # fmt: skip
@by_row
def frame(x, inertia):
    """Roof sway (mm) of a two-storey steel frame on soft footings; θ is column inertia (cm⁴)."""
    from anastruct import SystemElements

    columns = [[[side, level], [side, level + 3.5]] for level in (0, 3.5) for side in (0, 6)]
    system = SystemElements(mesh=3)
    for ends, share in zip(columns, x[2:6], strict=True):
        system.add_element(ends, EA=x[0] * 0.01, EI=x[0] * share * inertia * 1e-8)
    for level, beam in zip((3.5, 7), x[6:8], strict=True):
        system.add_element([[0, level], [6, level]], EA=x[1] * 0.008, EI=x[1] * beam)
    for side, footing in zip((0, 6), x[8:10], strict=True):
        system.add_support_spring(system.find_node_id([side, 0]), 3, footing)
    for level, wind in zip((3.5, 7), x[10:], strict=True):
        system.point_load(roof := system.find_node_id([0, level]), Fx=wind)
    return 1000 * abs(system.solve(naked=True)[3 * (roof - 1)])


@simulator(between(0.5, 6), [
    weibull(2.2, 28),  # wind at 10 m, km/h
    triangle(0.03, 0.06, 0.12),  # moisture of 1-hour fuel
    triangle(0.04, 0.07, 0.13),  # of 10-hour fuel
    triangle(0.06, 0.09, 0.15),  # of 100-hour fuel
    between(0.6, 1.2),  # of live shrubs
    between(0.85, 1.2),  # of foliage
    triangle(0, 10, 35),  # slope, °
    lognormal(0.12, 0.3),  # canopy bulk density, kg/m³
    between(0.35, 0.75),  # canopy cover
    triangle(14, 20, 28),  # canopy height, m
])  # fmt: skip
@by_row
def wildfire(x, base):
    """Fireline intensity (kW/m) of a surface or crown fire; θ is the canopy's base height (m)."""
    import pyrothermel as pr

    wind, fine, medium, coarse, live, foliage, slope, density, cover, height = x
    run = pr.PyrothermelRun(
        pr.FuelModel.from_existing("TU5"),
        pr.MoistureScenario(fine, medium, coarse, live, live, foliage),
        wind, wind_input_mode="ten_meter", slope=slope, canopy_base_height=base,
        canopy_bulk_density=density, canopy_cover=cover, canopy_height=height,
        canopy_ratio=1 - base / height,
    )  # fmt: skip
    run.run_surface_fire_in_direction_of_max_spread()
    return run.run_crown_fire_scott_and_reinhardt()["fireline_intensity"]


@by_row
def pipeline_parts(x, diameter):
    """The smooth parts of `pipeline`: the Reynolds number, and the laminar and turbulent drops."""
    import fluids

    flow, density, viscosity, celsius, roughness, wax, fittings = x
    bore = diameter - 2 * wax
    speed = flow / (np.pi * bore**2 / 4)
    reynolds = fluids.Reynolds(
        V=speed, D=bore, rho=density, mu=viscosity * np.exp(-0.045 * (celsius - 20))
    )
    frictions = 64 / reynolds, fluids.Clamond(reynolds, roughness / bore)
    return reynolds, *(
        fluids.dP_from_K(fluids.K_from_f(each, 5000, bore) + fittings, density, speed) / 1e5
        for each in frictions
    )


def pipeline_rule(y, x, theta):
    return np.where(y[:, 0] < 2040, y[:, 1], y[:, 2])
