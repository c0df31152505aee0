"""Where sessions are played: they are split into batches, and an engine's workers play each."""
