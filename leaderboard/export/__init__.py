"""Export of tables and method cards as text."""
