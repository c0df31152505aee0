"""A run's folder: how it is written, read and summarised."""
