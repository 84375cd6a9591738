"""One file for each question, as a functional of the sample paths of I(θ) or of f."""
