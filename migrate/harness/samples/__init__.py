"""What the probe observed, and how the two sides line up."""
