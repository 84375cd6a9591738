"""The error budget: linear forms in sources of error, their intervals and their arithmetic."""
