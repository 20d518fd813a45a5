"""Baselines and upper bounds against which the other methods are compared."""
