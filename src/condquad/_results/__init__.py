"""What users ask questions of: `Response`, `Posterior` and `Outcome`."""
