"""Download, decode and cache the domains of a task."""
