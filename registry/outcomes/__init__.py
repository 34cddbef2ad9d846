"""How served versions did in production, and what follows from it."""
