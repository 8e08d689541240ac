"""Runs the detectors, and decides which fault explains the evidence, whose it is, and whether it is over."""
