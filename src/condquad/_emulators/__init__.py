"""A model of f from runs: its coordinates, its search, and its joint and two-stage forms."""
