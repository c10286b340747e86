"""How the program gets at the batches."""
