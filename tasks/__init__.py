"""Task definitions: task files, data readers, splits, task kinds and scoring."""
