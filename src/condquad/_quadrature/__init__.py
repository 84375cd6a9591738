"""From an emulator, or from groups of runs, to I(θ) and its error budget."""
