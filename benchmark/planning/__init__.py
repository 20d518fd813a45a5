"""Expand a selection of tasks and methods into a list of runs, without reading any data."""
