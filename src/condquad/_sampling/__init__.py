"""Samplers for mass that plain draws miss: tempering, and importance samples of a tail."""
