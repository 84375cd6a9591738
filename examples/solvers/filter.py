"""The gain of a low-pass filter whose resistor is within 10%, against frequency, by ngspice.

condquad run filter.py --budget 32 --workers 2 \\
    --command "ngspice -b filter.cir" --template filter.cir --results gain.txt
"""

from scipy import stats

x_dist = {"r": stats.uniform(900, 200)}
theta_dist = {"hertz": stats.uniform(50, 300)}
