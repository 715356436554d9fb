"""What a worker remembers from one batch to the next."""
