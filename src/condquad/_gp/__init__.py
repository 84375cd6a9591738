"""Gaussian processes: factorisation, likelihood, hyperparameters and calibration."""
