"""The rules that decide what is served, and the only moves that change it."""
