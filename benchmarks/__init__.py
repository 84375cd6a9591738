"""Accuracy, coverage and speed. Run a report as `python -m benchmarks.reports.accuracy`."""
