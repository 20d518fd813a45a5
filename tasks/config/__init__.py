"""Models, validation and loading of task, suite and chain files."""
