"""Figures, from plain arrays. Matplotlib is slow to load, so it is imported on first use."""
