"""The distribution of one run's result: chances, quantiles and stds."""
