# A study is every data set x mask x noise level x method x seed below.
# The names under datasets, masks, noise and methods are yours. Paths start at the study's folder.

datasets:
  builtin:
    scenes: builtin # three generated scenes; or a path, a glob such as data/*.mat, or a list
    size: 192 # of the generated scenes
    # variable: img             # the cube's name, where a file holds several
    # band_axis: 2              # where the file's shape leaves it open
    # crop: [0, 0, 256, 256]    # top, left, height, width
    # bin: 2                    # average 2 x 2 pixels
    # wavelengths: "400:700:10" # the files' own, where they carry none: a list, a range or a file
    # resample: "450:650:8"     # interpolate to these wavelengths
    # normalize: max            # divide each scene by its maximum; or none
  # lab:                        # captured snapshots: see config/examples/real.yaml
  #   snapshots: data/lab/*.tif
  #   mask: data/mask.tif     # or camera: data/camera.zarr, from `unprism calibrate`
  #   also: [["data/second/{scene}.tif", data/mask2.tif]]  # more shots, each with its mask
  #   side: "data/photos/{scene}.png"                      # and `response`, if it is known

masks:
  random: { seed: 0 } # binary and half open
  # grey: { path: data/mask.mat }

# A key that you give here overrides what a stored snapshot records. The first three show defaults.
# optics:
#   system: cassi               # or dual, or video
#   step: 2                     # pixels from one band to the next; may be fractional
#   direction: right            # where later bands move: right, left, up or down
#   offsets: [0, 2.1, 4.3]      # each band's move, instead of a step

noise:
  clean: {}
  # snr30: { snr: 30 }          # Gaussian, in dB
  # faint: { sigma: 0.05 }      # Gaussian, in the snapshot's units
  # shot: { bits: 11 }
  # blind: { snr: 30, declare: false }  # the solver is not told the level
  # bench: { snr: 40, true_step: 1.97, tilt: 0.5 }  # errors that the solver is not told; also bow,
  #   continuous, blur, end_blur, mask_shift, mask_level, spare and hot_pixels, as for `simulate`
  # more: { shots: 2, side: photo }  # more views; side is grey, rgb or photo

methods:
  default:
    preset: default # live, fast, default, best, untrained, paper, gap-tv, admm-tv or dip
    # rounds: 20                # any parameter of the preset, such as prior.colours or fit.rho
    # sweep: { steps: [10, 20] }  # one method for each value, or combination of values
  gap-tv:
    preset: gap-tv
  # theirs: { cubes: "other/{scene}.mat" }  # score cubes that another program made
  # mine: { function: "mine.py:solve", options: { steps: 50 } }  # a whole method of your own
  # adapted: { preset: fast, training: lab }  # with the weights of a training below

# trainings:                    # each takes the options of `unprism train`
#   lab:
#     scenes: data/train/*.mat  # with any of a data set's keys for reading and preparing them
#     mask: data/mask.mat       # the camera, with `optics`; without it, cameras are generated
#     updates: 1500
#     seed: 0
#     start: earlier.safetensors  # in place of the shipped weights

seeds: [0] # each seeds the noise and the solver

convention: float # or mst: round to 8 bits before scoring, as the MST tables do
device: auto # CUDA where there is one; or cpu, or cuda
threads: auto # for each solve; auto shares the cores among the solves
