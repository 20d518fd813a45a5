"""Losses, modules and base classes that several methods use."""
