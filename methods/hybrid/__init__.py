"""Methods that combine building blocks of several other families."""
