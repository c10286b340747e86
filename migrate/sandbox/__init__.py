"""Keeps what the user's code writes away from real files."""
