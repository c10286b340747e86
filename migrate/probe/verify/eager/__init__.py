"""Samples new code that returns datasets, as TensorFlow 2 wants, in place of batch tensors."""
