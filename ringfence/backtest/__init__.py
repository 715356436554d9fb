"""Backtests: a file through the scoring path of the worker, and a report of what came out."""
