"""Methods that train on their predictions for the target, as pseudo-labels or for consistency."""
