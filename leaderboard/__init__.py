"""Run records, ranking rules, statistics and tables. This package does not import torch."""
