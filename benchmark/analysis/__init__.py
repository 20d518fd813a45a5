"""Reports on a sweep's runs and on a task's data."""
