"""`fix --tf2`: takes code that iterates over datasets on to functions that give them, in current names."""
