"""Reads the iterators over datasets, and works out which functions can hand over the dataset instead."""
