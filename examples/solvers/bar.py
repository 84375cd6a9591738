"""The stretch of a steel bar whose stiffness is uncertain, against its load, by CalculiX.

condquad run bar.py --budget 32 --workers 2 \\
    --command "ccx -i pull" --copy bar --template bar/pull.inp
"""

from scipy import stats

x_dist = {"modulus": stats.uniform(190e3, 30e3)}  # MPa
theta_dist = {"load": stats.uniform(1000, 9000)}  # N


def results(folder):
    """Below its title, pull.dat has a node and its three displacements on each line."""
    rows = [line.split() for line in (folder / "pull.dat").read_text().splitlines()]
    return {"stretch": max(float(row[1]) for row in rows if len(row) == 4)}
