"""The target of `--tf2`: a function gives its dataset, and callers with sessions make the iterator."""
