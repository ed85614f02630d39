"""One module for each command, which it names `command`.

`--help` imports them all, so each imports the numerical code inside its function.
"""
