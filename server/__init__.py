"""The HTTP API and the web pages. Routes translate; every rule stays in `registry`."""
