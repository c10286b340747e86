"""Makes and runs the old and the new version of the code."""
