"""What a TensorFlow call is and does."""
