"""What a run writes: run.json, shards of sessions, prepared files and the tables."""
