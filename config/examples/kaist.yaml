# The field's ten-scene table. Put the test folder of caiyuanhao1998/MST, as it comes, in data/kaist.
datasets:
  kaist:
    scenes: data/kaist/Truth/scene*.mat
    normalize: none # the published tables take the files as they are, with a peak of 1
    wavelengths:
      [453.3, 457.6, 462.1, 466.8, 471.6, 476.5, 481.6, 486.9, 492.4, 498.0,
       503.9, 509.9, 516.2, 522.7, 529.5, 536.5, 543.8, 551.4, 558.6, 567.5,
       575.3, 584.3, 594.4, 604.2, 614.4, 625.1, 636.3, 648.1]
masks:
  grey: { path: data/kaist/mask.mat }
methods:
  gap-tv: { preset: gap-tv }
  fast: { preset: fast }
  default: { preset: default }
convention: mst
