"""What was asked for: an experiment's file, its checked settings and their fingerprints."""
