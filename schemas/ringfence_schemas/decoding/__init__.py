"""Records to events, with a module for each wire format."""
