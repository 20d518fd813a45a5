"""Measure the domain shift and the accuracy, and report them."""
