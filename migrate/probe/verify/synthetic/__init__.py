"""Makes up the data that a pipeline reads."""
