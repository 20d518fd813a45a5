"""Errors, hashes, schemas and array helpers that all packages use."""
