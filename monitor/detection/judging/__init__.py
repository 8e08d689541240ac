"""Runs the detectors, decides between their explanations, and follows each alert to its end."""
