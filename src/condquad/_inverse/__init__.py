"""The posterior of x given observations, through an emulator of f."""
