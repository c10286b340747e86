"""Each legacy call becomes steps of a dataset."""
