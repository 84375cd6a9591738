"""Kernels, and their means under a distribution."""
