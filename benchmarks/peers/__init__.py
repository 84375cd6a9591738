"""Other methods, each set up as its experts would."""
