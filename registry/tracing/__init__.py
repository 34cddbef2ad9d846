"""Explanations of a prompt's history. Everything here only reads."""
