"""Process and file system utilities: caches, seeds, signals, devices and errors."""
