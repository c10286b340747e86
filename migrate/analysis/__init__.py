"""Follows values from the legacy calls outward: source in, model out."""
