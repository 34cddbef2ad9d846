"""The web pages, rendered on the server. Everything but a run's refresh works without scripts."""
