"""An integral for each group of runs with equal θ, then a regression of those on θ."""
