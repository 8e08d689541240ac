"""Ratings in memory: rows, reads, scales, and which reads can be compared."""
