"""Tune Python's garbage collector in the processes that geoshift starts."""

import gc


def reduce_gc_frequency() -> None:
    """Raise the collection threshold.

    Importing torch and Lightning creates a million objects, which each full collection visits.
    """
    gc.set_threshold(100_000, 1, 1)
