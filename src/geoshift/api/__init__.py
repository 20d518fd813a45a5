"""The public functions. Those that need torch import it when they are called."""
