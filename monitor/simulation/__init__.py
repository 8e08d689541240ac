"""Simulated scoring windows, and how monitoring does on them."""
