"""Ranks entities for an analyst: profiles, farms, and a queue that learns from verdicts."""
