"""The console: pages, a JSON API, sign-in, and messages out to the game and to Slack."""
