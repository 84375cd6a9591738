"""Figures, from plain arrays. Imported on first use, since Matplotlib is slow to load."""
