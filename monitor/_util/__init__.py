"""Helpers that know nothing of raters: arrays, text, logs and threads."""
