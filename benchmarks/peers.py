"""Other libraries' estimates of one integral under a standard normal."""

import numpy as np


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
