"""Each module here is a command: the function of the module's name, which returns any exit status.

`--help` imports them all, so they import torch, NumPy and xarray only inside that function.
"""
