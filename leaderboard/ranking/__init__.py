"""Group records into entries, and compute their gains, confidence intervals and ranks."""
