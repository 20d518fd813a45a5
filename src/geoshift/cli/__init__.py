"""The command-line interface. It writes data to stdout, and progress and errors to stderr."""
