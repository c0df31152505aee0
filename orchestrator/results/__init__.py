"""What is read from a finished run: its tables, summary and curves."""
