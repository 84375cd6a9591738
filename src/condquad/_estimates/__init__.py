"""A value with its error as users hold it: `Estimate`, `Diagnostics`, and how they are shown."""
