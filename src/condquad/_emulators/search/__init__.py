"""The search for candidates: one module for each kind of proposal, and the race between them."""
