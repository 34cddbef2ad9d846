"""Searches for a better prompt, and writes every candidate into the registry."""
