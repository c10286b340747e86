"""Finds, reads and safely writes source files."""
