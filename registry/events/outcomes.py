"""Reports from production."""
