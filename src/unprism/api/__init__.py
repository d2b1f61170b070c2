"""The functions behind the Python API, the commands and the workflow's rules."""
