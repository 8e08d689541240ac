"""The demo: a simulated scoring platform, and the real service watching it."""
