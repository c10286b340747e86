"""Checks on the code that moves into `map`. Each `check(mapped)` may decline the stream."""
