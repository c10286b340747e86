"""Which statements move into `map`."""
