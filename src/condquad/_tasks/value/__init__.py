"""What the calls on the value of information share."""
