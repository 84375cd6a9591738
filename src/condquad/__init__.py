"""Parametric expectations of expensive functions, by Bayesian quadrature."""

import lazy_loader as _lazy

__version__ = "0.3.0"

# The public names are those in __init__.pyi. They load on first use, so that the command
# line starts without SciPy.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
