# How the methods bear noise that they are not told of, and a sweep of the weight it is given.
datasets:
  builtin: { scenes: builtin }
noise:
  clean: {}
  snr40: { snr: 40, declare: false }
  snr30: { snr: 30, declare: false }
  snr20: { snr: 20, declare: false }
  shot11: { bits: 11, declare: false }
methods:
  gap-tv: { preset: gap-tv }
  fast:
    preset: fast
    sweep: { calibration.noise_gain: [0.5, 1.1, 2.5] }
