"""Loads the plugins, and the settings that name them."""
