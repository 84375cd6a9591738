"""Where to run f: fixed and active designs."""
