# Snakemake holds the steps and decides what is left to do; DVC versions what comes out.
stages:
  study:
    cmd: snakemake
    always_changed: true
    params:
      - config/config.yaml:
    outs:
      - results/store:
          persist: true
      - results/pictures:
          persist: true
      - results/report.html:
          persist: true
      - results/scores.zarr
      - results/study.json:
          cache: false
      - results/table.md:
          cache: false
      - results/table.tex:
          cache: false
    metrics:
      - results/metrics.json:
          cache: false
    plots:
      - results/scenes.csv:
          cache: false
          template: scatter
          x: seconds
          y: psnr
plots:
  - psnr_by_run:
      template: bar_horizontal
      x:
        results/scenes.csv: psnr
      y:
        results/scenes.csv: run
