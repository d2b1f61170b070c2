# CAVE as distributed: one folder of 31 band images for each scene, in data/cave.
datasets:
  cave:
    scenes: data/cave/*_ms
    wavelengths: "400:700:10"
    bin: 2
methods:
  gap-tv: { preset: gap-tv }
  default: { preset: default }
