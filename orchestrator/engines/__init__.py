"""Where batches are played: engines spread jobs over workers, and each worker has a classroom."""
