"""Apply a model to whole images, and write its outputs."""
