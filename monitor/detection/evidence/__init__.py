"""From reads and a fit to what detectors weigh. NumPy only: no I/O, clock or JAX."""
