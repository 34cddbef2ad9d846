"""Simulated models whose true prompt quality is known. They say nothing about any real model."""
