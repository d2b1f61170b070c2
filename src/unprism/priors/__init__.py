"""What a cube is expected to look like: a spectral basis, regularizers R(x), and networks."""
