# Captured snapshots. With no truth, methods are judged by their error on held-out pixels.
datasets:
  real:
    snapshots: data/real/scene*.mat
    mask: data/real/mask.mat
    # dark: data/real/dark.tif
    # saturation: 4095
    # wavelengths: data/real/wavelengths.csv
methods:
  gap-tv: { preset: gap-tv }
  default: { preset: default }
