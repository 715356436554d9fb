"""The trainer: it reads a window, cleans it, then fits, calibrates, checks and stores a model.

This module stays free of torch, so that `--help` can import it.
"""

PRESETS = (
    "default",
    "batchnorm-autoencoder",
    "profile-autoencoder",
    "stacked-autoencoder",
    "conv-autoencoder",
    "deep-svdd",
    "soft-deep-svdd",
)
