"""Models of I(θ), and the Posterior and Estimate that users get from them."""
