"""Source-free and test-time adaptation methods."""
