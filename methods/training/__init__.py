"""How a method is trained: its stages, batches and optimizer updates."""
