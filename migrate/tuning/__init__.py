"""The passes of `--cache` and `--vectorize` that read the rewritten code, and divide its maps for speed."""
