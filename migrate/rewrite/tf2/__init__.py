"""`fix --tf2`: takes the session code that the rewrite has made on to datasets and current names."""
