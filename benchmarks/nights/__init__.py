"""A month of nightly refits, through the real trainer and a real store."""
