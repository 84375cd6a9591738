"""Users' distributions in one form: normal scores <-> values, for many θ at once."""
