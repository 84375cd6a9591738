"""Users' distributions in one form: normal scores <-> values, for many θ at once.

Its modules reach `scipy.stats` through `scipy`, which loads it on first use: it is slow to import.
"""
