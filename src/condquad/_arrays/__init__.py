"""The one door: users' arrays, dicts, Series and frames as float64 (n, d) with labels."""
