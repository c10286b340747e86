"""For new code that hands over datasets, as TensorFlow 2 wants, in place of batch tensors."""
