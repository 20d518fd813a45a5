"""Read a user's scenes and labels, and write maps."""
