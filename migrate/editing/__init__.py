"""Changes to source text, and the check of the result. Knows no TensorFlow."""
