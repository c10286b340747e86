"""Questions about Python code: scopes, calls, and where a value comes from and goes. Knows no queue."""
