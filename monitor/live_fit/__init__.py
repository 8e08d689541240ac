"""Keeps each pool's models up to date as reads arrive."""
