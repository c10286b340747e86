"""Every module here is run, through one of three functions.

`check_script(script)` gets each script's timeline, `check_call(origins, call)` each legacy call, and
`check_module(origins, module)` each module whose text matches its `WORDS`.
"""
