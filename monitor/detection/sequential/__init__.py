"""Tests that may be repeated after every read, on any series of numbers, and the size of what they find."""
