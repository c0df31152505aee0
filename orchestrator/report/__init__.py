"""The report: one self-contained page, and the figures on it."""
