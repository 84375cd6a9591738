"""Formulas as physicists, engineers and quants write them. Defaults were developed on these."""

import numpy as np
from scipy import special, stats

from benchmarks.problems.formulas import around, between, collect, formula, log_between

GAS = 8.314
NORMAL = stats.norm()
UNIT = stats.uniform()


# Products of powers, and what is nearly so.
@formula(
    between(0.5, 3), between(0.05, 0.12), between(80, 200), around(5e-5, 0.5), around(1e-3, 0.2)
)
def pipe_friction(speed, diameter, length, roughness, viscosity):
    reynolds = 1000 * speed * diameter / viscosity
    friction = 0.25 / np.log10(roughness / diameter / 3.7 + 5.74 / reynolds**0.9) ** 2
    return friction * length / diameter * 500 * speed**2


@formula(
    between(2, 5),
    around(2.1e11, 0.05),
    between(0.08, 0.14),
    between(0.15, 0.3),
    stats.gumbel_r(2e4, 3e3),
    stats.norm(4e3, 400),
)
def beam_sag(span, modulus, width, depth, load, weight):
    stiffness = modulus * width * depth**3 / 12
    return load * span**3 / (48 * stiffness) + 5 * weight * span**4 / (384 * stiffness)


@formula(
    between(0.2, 2),
    between(0.01, 0.03),
    between(0.5, 0.7),
    between(3, 8),
    around(1e-6, 0.15),
    between(1e-3, 4e-3),
    between(15, 50),
    log_between(1e-4, 6e-4),
)
def heat_transfer(speed, diameter, fluid, prandtl, viscosity, wall, metal, fouling):
    film = 0.023 * (speed * diameter / viscosity) ** 0.8 * prandtl**0.4 * fluid / diameter
    return 1 / (1 / film + wall / metal + fouling)


@formula(
    between(300, 3000),
    stats.norm(30, 4),
    stats.triang(0.5, 49, 2),
    stats.triang(0.5, 54, 2),
    stats.triang(0.5, 4990, 20),
    stats.triang(0.5, 295, 10),
)
def river_level(flow, friction, below, above, length, width):
    depth = (flow / (width * np.abs(friction) * np.sqrt((above - below) / length))) ** 0.6
    return below + depth - 55.5


@formula(
    between(200, 320),
    between(0.8, 1.4),
    between(0.018, 0.03),
    between(6, 11),
    between(0.7, 0.9),
    between(3000, 6000),
    between(1.4e-4, 2e-4),
    between(0.15, 0.35),
)
def flight_range(speed, density, parasitic, aspect, efficiency, loading, consumption, fuel):
    lift = loading / (0.2 * density * speed**2)
    glide = lift / (parasitic + lift**2 / (np.pi * aspect * efficiency))
    return -speed / consumption * glide * np.log1p(-fuel)


@formula(
    between(60, 160),
    around(1e-11, 0.4),
    stats.norm(3, 0.06),
    log_between(2e-4, 2e-3),
    around(60, 0.1),
    between(1.05, 1.2),
)
def crack_life(stress, rate, power, flaw, toughness, shape):
    critical = (toughness / (shape * stress)) ** 2 / np.pi
    growth = rate * (shape * stress * np.sqrt(np.pi)) ** power * (power / 2 - 1)
    return (flaw ** (1 - power / 2) - critical ** (1 - power / 2)) / growth


@formula(
    between(0.3, 3),
    around(4, 0.4),
    between(0.06, 0.16),
    between(0.04, 0.12),
    between(20, 60),
    around(10, 0.3),
)
def plume(distance, wind, across, upward, height, source):
    wide = 1000 * across * distance / np.sqrt(1 + 0.1 * distance)
    tall = 1000 * upward * distance / np.sqrt(1 + 1.5 * distance)
    return source / (np.pi * wind * wide * tall) * np.exp(-((height / tall) ** 2) / 2)


@formula(between(1, 4), *[around(1, 0.25)] * 6)
def production(wage, *inputs):
    shares = np.array([0.3, 0.25, 0.2, 0.1, 0.1, 0.05])
    return (shares @ np.array(inputs) ** -0.7) ** (-1 / 0.7) * wage**-0.4


# Arrhenius laws, and others that span decades.
@formula(between(500, 800), around(1e9, 0.5), stats.norm(1.2e5, 3e3), between(0.5, 2))
def reaction_rate(temperature, factor, energy, concentration):
    return factor * np.exp(-energy / (GAS * temperature)) * concentration**1.5


@formula(
    between(320, 400),
    around(1e7, 0.3),
    stats.norm(6e4, 1e3),
    around(1e9, 0.3),
    stats.norm(7.8e4, 1e3),
    between(20, 60),
)
def reactor_yield(temperature, first, barrier, second, further, time):
    making = first * np.exp(-barrier / (GAS * temperature)) * time
    losing = second * np.exp(-further / (GAS * temperature)) * time
    return making / (1 + making) / (1 + losing)


@formula(between(900, 1500), *[around(1, 0.35)] * 29, size=2**19)
def chain_delay(temperature, *factors):
    logs = np.log(factors)
    faint = 0.03 * np.cos(np.arange(24)) @ logs[5:]
    branching = factors[0] * np.exp(-17000 * (1 / temperature - 1 / 1100))
    slow = factors[1] ** 0.6 * factors[2] ** 0.4 * np.exp(-9000 * (1 / temperature - 1 / 1100))
    return np.exp(faint) * (1 + 0.4 * factors[3] / factors[4]) / (branching + 0.3 * slow)


@formula(
    between(0.45, 0.7),
    log_between(1e-13, 1e-11),
    between(1.05, 1.4),
    stats.norm(300, 6),
    log_between(1e5, 1e7),
)
def diode_current(voltage, saturation, ideality, temperature, shunt):
    return saturation * np.expm1(11604 * voltage / (ideality * temperature)) + voltage / shunt


@formula(
    between(750, 950),
    between(60, 140),
    stats.norm(5, 0.15),
    stats.norm(2.8e5, 4e3),
    around(2e-5, 0.3),
)
def creep_rate(temperature, stress, power, energy, grain):
    climb = (stress / 100) ** power * np.exp(-energy / GAS * (1 / temperature - 1 / 850))
    diffusion = stress / 100 * (2e-5 / grain) ** 3 * np.exp(-2e4 * (1 / temperature - 1 / 850))
    return 1e-9 * (climb + 0.2 * diffusion)


@formula(between(5, 7.5), log_between(5, 150), around(450, 0.35), NORMAL)
def ground_motion(magnitude, distance, soil, event):
    near = np.hypot(distance, 0.02 * np.exp(0.9 * magnitude))
    source = 1.4 * (magnitude - 6) - 0.1 * (magnitude - 6) ** 2 + 0.4 * event
    return np.exp(source - 0.003 * distance) * near**-1.2 * (soil / 760) ** -0.5


# Resonances.
@formula(between(0.5, 1.6), stats.norm(1, 0.05), around(1, 0.08), between(0.06, 0.15))
def resonance(frequency, mass, spring, damping):
    return 1 / np.hypot(spring - mass * frequency**2, 2 * damping * frequency)


@formula(
    between(0.7, 1.3),
    between(0.9, 1.1),
    between(0.08, 0.14),
    between(0.85, 1),
    between(0.12, 0.22),
    between(0.02, 0.05),
)
def tuned_damper(frequency, spring, ratio, tuning, damping, own):
    link = tuning**2 + 2j * damping * tuning * frequency
    main = spring - frequency**2 + 2j * own * frequency
    return np.abs(1 / (main - ratio * frequency**2 * link / (link - frequency**2)))


@formula(log_between(300, 3000), *[stats.norm(1, 0.04)] * 4, around(1, 0.1))
def filter_gain(frequency, first, second, upper, lower, gain):
    s = 1j * frequency / 1000
    linear = lower * (first + second) - 1.3 * gain**0.3 * first * upper
    return -20 * np.log10(np.abs(1 + linear * s + first * second * upper * lower * s**2))


@formula(between(0.45, 0.75), stats.norm(0.4, 0.015), stats.norm(2.1, 0.03), between(0, 0.5))
def coating(wavelength, thickness, index, angle):
    phase = 2 * np.pi * thickness * np.sqrt(index**2 - np.sin(angle) ** 2) / wavelength
    finesse = ((index**2 - 1) / (2 * index)) ** 2
    return 1 / (1 + finesse * np.sin(phase) ** 2)


# Cliffs.
@formula(
    between(0.5, 3),
    stats.norm(2.5, 0.12),
    around(0.05, 0.25),
    between(1.05, 1.25),
    stats.norm(3.7, 0.03),
    between(270, 310),
    between(0.6, 0.8),
)
def battery_voltage(current, capacity, resistance, peukert, rest, temperature, hours):
    used = current**peukert * hours / capacity
    sag = current * resistance * np.exp(1500 * (1 / temperature - 1 / 298))
    return (rest - 0.3 * used - sag) * (0.6 + 0.4 * special.expit((0.95 - used) / 0.04))


@formula(between(4, 20), stats.norm(14, 1), between(0.09, 0.11), between(1, 3), stats.norm(-2, 0.4))
def stall(angle, critical, slope, softness, zero):
    attached = special.expit(2 * (critical - angle) / softness)
    return slope * (angle - zero) * attached + (1 - attached) * np.sin(np.radians(2 * angle))


@formula(between(0.8, 3), around(1, 0.2), between(0.4, 0.9), between(0, 0.5), between(3, 7))
def final_size(contacts, virulence, efficacy, coverage, seed):
    number = contacts * virulence * (1 - efficacy * coverage)
    return 1 + special.lambertw(-number * (1 - 10.0**-seed) * np.exp(-number)).real / number


@formula(
    between(1, 5),
    around(200, 0.06),
    around(0.3, 0.1),
    between(0.025, 0.04),
    log_between(1e-3, 2e-2),
)
def column_strength(length, modulus, strength, radius, bow):
    elastic = np.pi**2 * modulus * (radius / length) ** 2
    middle = (strength + (1 + bow * length / radius / 10) * elastic) / 2
    return middle - np.sqrt(middle**2 - strength * elastic)


# Rough and wavy.
@formula(between(0.2, 0.8), *[UNIT] * 6)
def sum_of_roots(centre, *x):
    return sum(np.abs(u - centre * (1 - 0.1 * j)) ** 0.6 / (1 + 0.2 * j) for j, u in enumerate(x))


@formula(between(1, 3), *[between(-1, 1)] * 5)
def rippled_bowl(scale, *x):
    return sum(scale * u**2 + 0.5 * np.cos((9 + j) * u + j) for j, u in enumerate(x))


@formula(between(0.5, 2), *[NORMAL] * 7)
def worst_of_seven(weight, *x):
    return np.max([u * (weight if j % 2 else 1) + 0.1 * j for j, u in enumerate(x)], axis=0)


@formula(between(3, 6), *[UNIT] * 6)
def coupled_waves(rate, *x):
    return sum(
        np.sin(rate * (a + b)) * np.cos(4 * a) for a, b in zip(x, x[1:] + x[:1], strict=True)
    )


@formula(between(0, 1), *[UNIT] * 8)
def mostly_hash(shift, *x):
    return shift**2 + x[0] + np.sin(sum((40 + 17 * j) * u for j, u in enumerate(x)))


@formula(between(0.5, 2), *[stats.gamma(4, scale=0.25)] * 5)
def layered_claims(retention, *claims):
    return sum(np.clip(size * (1 + 0.3 * j) - retention, 0, 1) for j, size in enumerate(claims))


# Many inputs, of which few matter.
@formula(between(0.5, 2), *[between(0.5, 1.5)] * 19, size=2**19)
def sparse_ratio(load, *x):
    return load * x[2] ** 2 / (x[7] + load * x[11]) + 0.01 * sum(x[12:])


@formula(between(0, 2), *[NORMAL] * 29, size=2**19)
def sparse_wave(phase, *x):
    return np.sin(phase + 0.8 * x[4]) + 0.3 * x[9] * np.tanh(x[20]) + 0.4 * x[15]


@formula(between(1, 3), *[between(-1, 1)] * 49, size=2**18)
def fading_modes(load, *x):
    field = sum(u / (1 + j) ** 2 for j, u in enumerate(x))
    return load / (1 + 0.55 * field) + np.sqrt(load + x[1] * x[0] / 2)


@formula(between(1, 10), *[around(1, 0.2)] * 39, size=2**18)
def pathway_flux(substrate, *enzymes):
    resistance = sum(0.45**j / enzyme for j, enzyme in enumerate(enzymes[2:]))
    return substrate / (3 * enzymes[0] + substrate) * enzymes[1] ** 0.5 / resistance


# Finance.
@formula(
    between(70, 130),
    between(0.1, 0.5),
    between(0.1, 2),
    between(0, 0.06),
    between(0, 0.03),
    around(100, 0.1),
)
def option_value(strike, volatility, years, rate, dividend, spot):
    width = volatility * np.sqrt(years)
    forward = spot * np.exp((rate - dividend) * years)
    d = np.log(forward / strike) / width + width / 2
    return np.exp(-rate * years) * (forward * special.ndtr(d) - strike * special.ndtr(d - width))


@formula(log_between(1e-3, 5e-2), NORMAL, between(0.1, 0.25), stats.beta(4, 5), around(1, 0.15))
def credit_loss(chance, economy, correlation, severity, exposure):
    stressed = special.ndtri(chance) - np.sqrt(correlation) * economy
    return exposure * severity * special.ndtr(stressed / np.sqrt(1 - correlation))


@formula(
    between(5, 30),
    stats.norm(0.04, 0.008),
    between(0.02, 0.06),
    stats.gamma(4, scale=0.004),
    stats.beta(4, 6),
)
def bond_price(years, rate, coupon, hazard, recovery):
    discount = rate + hazard
    return (coupon + hazard * recovery) * years * special.exprel(-discount * years) + np.exp(
        -discount * years
    )


PROBLEMS = collect(globals())
