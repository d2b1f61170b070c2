"""The camera file: how it is measured, stored, and applied to a capture."""
