"""Every module here is run, through its `check_script(script)` or its `check_call(origins, call)`."""
