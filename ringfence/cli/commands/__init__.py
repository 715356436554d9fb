"""One module a command. Each has `run(settings, **options)`."""
