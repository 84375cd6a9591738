"""What users hold: Estimate, Posterior, Diagnostics, and the questions that they answer."""
