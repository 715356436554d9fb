"""window -> clean -> fit -> calibrate -> gate -> publish.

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
