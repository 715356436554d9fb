"""The worker: it scores the input topic, and publishes results and alerts."""
