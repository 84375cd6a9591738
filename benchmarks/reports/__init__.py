"""Scripts that write the tables and figures of the docs."""
