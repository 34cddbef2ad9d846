"""The HTTP API. A prompt's name may hold slashes, so it comes last in every path."""
