"""Constrained local optimisation over θ, and how an optimum moves with the error."""
