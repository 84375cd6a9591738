"""Checks of a fit against its runs, and what a failed one adds to the error."""
