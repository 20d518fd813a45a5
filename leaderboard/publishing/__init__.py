"""Read, validate and add to the published result files."""
