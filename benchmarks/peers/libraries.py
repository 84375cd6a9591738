"""Other libraries' estimates."""

from math import comb

import numpy as np
from scipy import stats


def sparse_chaos(uniforms, y, questions):
    """OpenTURNS' sparse polynomial chaos, averaged exactly over all but the first columns.

    LARS picks the terms, by corrected leave-one-out error. Hermite and Legendre bases of each
    degree up to 18, or 3,000 terms, are tried until three in a row gain nothing, and the least
    leave-one-out error wins.
    """
    import openturns as ot

    ot.Log.Show(ot.Log.NONE)
    dim, fits = uniforms.shape[1], []
    for family, marginal, spread in (
        (ot.HermiteFactory(), ot.Normal(), stats.norm.ppf),
        (ot.LegendreFactory(), ot.Uniform(), lambda u: 2 * u - 1),
    ):
        basis, errors = ot.OrthogonalProductPolynomialFactory([family] * dim), []
        for degree in (d for d in range(2, 19) if comb(dim + d, d) <= 3000):
            lars = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
            algorithm = ot.FunctionalChaosAlgorithm(
                spread(uniforms),
                y[:, None],
                ot.JointDistribution([marginal] * dim),
                ot.FixedStrategy(basis, comb(dim + degree, degree)),
                ot.LeastSquaresStrategy(lars),
            )
            algorithm.run()
            result = algorithm.getResult()
            errors.append(min(result.getErrorHistory()))
            fits.append((errors[-1], result, spread))
            if len(errors) - np.argmin(errors) > 3:
                break
    _, result, spread = min(fits, key=lambda fit: fit[0])
    mean = result.getConditionalExpectation(list(range(questions.shape[1]))).getMetaModel()
    return np.ravel(mean(spread(questions)))


def emukit(x, y):
    """Bayesian quadrature with an RBF kernel, fitted as in Emukit's own tutorial."""
    import GPy
    from emukit.model_wrappers.gpy_quadrature_wrappers import create_emukit_model_from_gpy_model
    from emukit.quadrature.measures import GaussianMeasure
    from emukit.quadrature.methods import VanillaBayesianQuadrature

    centre, scale, dim = y.mean(), y.std(), x.shape[1]
    standard = ((y - centre) / scale)[:, None]
    process = GPy.models.GPRegression(x, standard, GPy.kern.RBF(dim))
    process.optimize()
    wrapped = create_emukit_model_from_gpy_model(
        process, measure=GaussianMeasure(np.zeros(dim), 1.0)
    )
    mean, variance = VanillaBayesianQuadrature(wrapped, x, standard).integrate()
    # A negative variance counts as an interval of no width.
    return centre + scale * mean, 1.96 * scale * np.sqrt(max(variance, 0))


def qmcpy(f, dim, runs, seed):
    """Bayesian cubature on a digital net, held to `runs` runs, with its 95% half-width."""
    import qmcpy as qp

    integrand = qp.CustomFun(qp.Gaussian(qp.DigitalNetB2(dim, seed=seed)), f)
    rule = qp.CubQMCBayesNetG(integrand, abs_tol=1e-15, n_init=runs, n_limit=runs, alpha=0.05)
    mean, data = rule.integrate()
    return float(mean), float(data.comb_bound_high - data.comb_bound_low) / 2
