"""The demo: it generates traffic, then runs the trainer and a worker on it."""
