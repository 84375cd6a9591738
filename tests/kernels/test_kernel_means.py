"""Every kernel and measure pair against independent quadrature."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, stats

from condquad._arrays.layout import Layout
from condquad._emulators.coordinates import Coordinates, InputScale
from condquad._emulators.data import Data
from condquad._emulators.kernel_means import KernelMeans
from condquad._kernels.kernels import Shape
from condquad._kernels.product import ProductKernel
from condquad._measures.family import Family
from condquad._measures.target import Target

pytestmark = pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
LENGTHSCALES = [1e-3, 0.05, 1.0, 30.0, 1e4]


def textbook(shape, distance):
    r = np.abs(distance)
    return {
        Shape.MATERN12: lambda: np.exp(-r),
        Shape.MATERN32: lambda: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
        Shape.MATERN52: lambda: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
        Shape.RBF: lambda: np.exp(-(r**2) / 2),
    }[shape]()


def embed(x_dist, shape, lengthscale, x, theta):
    """The integrals at `theta` of a kernel on the values of x, and the runs in its coordinates."""
    at_runs = np.resize(theta, (len(x), 1))
    family = Family(x_dist, Layout.unnamed("theta", None), at_runs[:1])
    coordinates = Coordinates(
        Data(at_runs[:, :0], x, x, *family.at_distinct(at_runs)), InputScale.VALUES
    )
    kernel = ProductKernel((shape,) * x.shape[1], lengthscale / coordinates.units)
    theta = np.reshape(theta, (-1, 1))
    target = Target(theta[:, :0], family.at(theta))
    return KernelMeans(coordinates, kernel, coordinates.points)(target), coordinates.points


def expectation(density, support, shape, lengthscale, point):
    steps = np.r_[lengthscale * 2.0 ** np.arange(-1, 7), 1, 4, 16, 64]
    breaks = np.unique(np.clip(np.r_[point - steps, point, point + steps, 0, support], *support))
    return sum(
        integrate.quad(
            lambda x: density(x) * textbook(shape, (x - point) / lengthscale),
            a,
            b,
            epsabs=1e-15,
            epsrel=1e-12,
        )[0]
        for a, b in pairwise(breaks)
    )


LINE, HALF_LINE = (-np.inf, np.inf), (0, np.inf)
# The distribution, its density and support, and those of the difference of two draws.
CONTINUOUS = {
    "normal": (
        stats.norm(1, 2),
        lambda x: np.exp(-((x - 1) ** 2) / 8) / np.sqrt(8 * np.pi),
        LINE,
        lambda d: np.exp(-(d**2) / 16) / np.sqrt(16 * np.pi),
        LINE,
    ),
    "box": (stats.uniform(0, 2), lambda x: 0.5, (0, 2), lambda d: (2 - abs(d)) / 4, (-2, 2)),
    "gamma": (
        stats.gamma(2),
        lambda x: x * np.exp(-x),
        HALF_LINE,
        lambda d: (1 + abs(d)) * np.exp(-abs(d)) / 4,
        LINE,
    ),
    "exponential": (
        stats.expon(),
        lambda x: np.exp(-x),
        HALF_LINE,
        lambda d: np.exp(-abs(d)) / 2,
        LINE,
    ),
}


@pytest.mark.parametrize("lengthscale", LENGTHSCALES)
@pytest.mark.parametrize("shape", Shape)
@pytest.mark.parametrize("name", [*CONTINUOUS, "poisson", "table"])
def test_mean_and_double_mean(name, shape, lengthscale):
    if name in CONTINUOUS:
        dist, density, support, *difference = CONTINUOUS[name]
        x = dist.ppf([0.01, 0.3, 0.6, 0.995])
        means = [expectation(density, support, shape, lengthscale, point) for point in x]
        double = expectation(*difference, shape, lengthscale, 0.0)
    else:
        atoms = np.arange(80.0) if name == "poisson" else np.array([-1.5, 0.25, 4])
        dist = (
            stats.poisson(6)
            if name == "poisson"
            else stats.rv_discrete(values=(atoms, [0.2, 0.5, 0.3]))
        )
        x, mass = atoms[:12], dist.pmf(atoms)
        means = textbook(shape, (x[:, None] - atoms) / lengthscale) @ mass
        double = mass @ textbook(shape, (atoms[:, None] - atoms) / lengthscale) @ mass
    integrals, points = embed(dist, shape, lengthscale, x[:, None], [0.0])
    np.testing.assert_allclose(integrals.mean(points)[0], means, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(integrals.double_mean(), double, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("shape", Shape)
@pytest.mark.parametrize(
    "family",
    [
        lambda t: stats.norm(t, t),
        lambda t: stats.gamma(4 * t),
        lambda t: stats.uniform(0, t),
        lambda t: stats.beta(t / 3, 0.5),
        lambda t: stats.t(2, loc=t),
        lambda t: stats.lognorm(1e-3, scale=t),
    ],
)
def test_distributions_that_move_with_theta(family, shape):
    thetas, x = [0.6, 1.0, 1.7], np.linspace(0.05, 0.95, 5)
    integrals, points = embed(family, shape, 0.8, x[:, None], thetas)
    z = np.linspace(-7, 7, 1401)
    mass = stats.norm.pdf(z) / stats.norm.pdf(z).sum()
    draws = [family(t).ppf(stats.norm.cdf(z)) for t in thetas]
    means = [mass @ textbook(shape, (d[:, None] - x) / 0.8) for d in draws]
    doubles = [mass @ textbook(shape, (d[:, None] - d) / 0.8) @ mass for d in draws]
    rough = shape is Shape.MATERN12
    np.testing.assert_allclose(integrals.mean(points), means, atol=1e-4 if rough else 1e-7)
    np.testing.assert_allclose(integrals.double_mean(), doubles, atol=3e-2 if rough else 1e-4)


@pytest.mark.parametrize("lengthscale", [0.7, 30.0, 1e4])
@pytest.mark.parametrize("correlation", [-0.6, 1.0])
def test_rbf_under_a_correlated_gaussian(correlation, lengthscale):
    def root(t):
        return t * np.array([[1, 0], [correlation, np.sqrt(1 - correlation**2)]])

    def family(t):
        return stats.multivariate_normal([t, 0], root(t) @ root(t).T, allow_singular=True)

    thetas, x = [0.4, 0.7], np.array([[0.0, 0.1], [1, -1], [2, 0.5]])
    z, w = np.polynomial.hermite_e.hermegauss(36)
    grid, mass = (
        np.stack(np.meshgrid(z, z), -1).reshape(-1, 2),
        np.outer(w, w).ravel() / w.sum() ** 2,
    )
    draws = [grid @ root(t).T + [t, 0] for t in thetas]

    def kernel(a, b):
        return textbook(Shape.RBF, (a[:, None] - b) / lengthscale).prod(axis=2)

    integrals, points = embed(family, Shape.RBF, lengthscale, x, thetas)
    np.testing.assert_allclose(
        integrals.mean(points), [mass @ kernel(d, x) for d in draws], rtol=1e-8
    )
    doubles = [mass @ kernel(d, d) @ mass for d in draws]
    np.testing.assert_allclose(integrals.double_mean(), doubles, rtol=1e-8)


@pytest.mark.parametrize("shape", Shape)
def test_fused_kernel_is_accurate_to_rounding(shape):
    a, b = np.random.default_rng(0).normal(size=(2, 50, 3)) * 2
    lengths = np.array([0.9, 2.0, 50.0])
    expected = textbook(shape, (a[:, None] - b) / lengths).prod(axis=2)
    np.testing.assert_allclose(ProductKernel((shape,) * 3, lengths)(a, b), expected, rtol=1e-13)


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_product_in_blocks_is_that_of_the_whole_matrix(threads, rng, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    kernel = ProductKernel((Shape.MATERN52, Shape.RBF), np.array([0.7, 1.3]))
    points, centres, coefficients = (rng.normal(size=(n, 2)) for n in (5001, 700, 700))
    gaps = np.abs(points[:, None] - centres) * kernel.rates
    dense = Shape.MATERN52.profile(gaps[..., 0]) * Shape.RBF.profile(gaps[..., 1])
    np.testing.assert_allclose(
        kernel.times(points, centres, coefficients), dense @ coefficients, atol=1e-11
    )
