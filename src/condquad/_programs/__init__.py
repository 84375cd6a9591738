"""External programs as f: their commands, folders, processes and results."""
