"""The benchmark harness: planning, data stores, training, evaluation and scheduling."""
