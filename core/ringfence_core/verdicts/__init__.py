"""Analysts' verdicts. Nothing here imports torch."""
