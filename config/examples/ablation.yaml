# What each part of the method adds. Step counts give each method once to twice the time of `default`.
datasets:
  builtin: { scenes: builtin }
noise:
  clean: {}
  snr30: { snr: 30, declare: false }
methods:
  R(x) alone: { preset: default, network: none, steps: 18 }
  R(x) untrained: { preset: default, steps: 21, prior: { name: tiles, sizes: [16, 8, 6] } }
  DIP alone: { preset: dip, fit: { steps: 10 } }
  one fidelity term: { preset: default, fit: { rho: 0 } }
  whole method: { preset: default }
