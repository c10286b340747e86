"""Where a stream's dataset and its functions stand in the code."""
