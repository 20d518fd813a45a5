"""Findings that summarize the results of all boards."""
