"""Train a method stage by stage. This package must not import modules that hold target labels."""
