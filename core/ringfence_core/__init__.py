"""What the worker, the trainer and the commands share."""
