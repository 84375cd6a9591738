"""Ask and tell, the run store, and running f."""
