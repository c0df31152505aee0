"""A folder for PYTHONPATH, through which users' Python programs load `file_watch`."""
