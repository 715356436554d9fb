"""Backtests: scores a file with the worker's own code, and writes a report."""
