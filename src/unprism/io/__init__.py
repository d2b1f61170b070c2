"""Users' files in and out, and unprism's own Zarr stores."""
