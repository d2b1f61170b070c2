# snakemake --workflow-profile profiles/slurm
# Needs the `slurm` extra, and the study's folder and environment on every node.
executor: slurm
jobs: 50
local-cores: 2
keep-going: true
rerun-triggers: mtime
ignore-incomplete: true
force-use-threads: true
nolock: true
scheduler: greedy
latency-wait: 30
retries: 3 # a job that was cancelled or ran out of time goes on from its checkpoint
set-threads:
  solve: 4
  train: 1
set-resources:
  solve:
    gpu: 1 # 0 for a cluster without GPUs
    mem_mb: 8000 # enough for 1024 x 1024 x 28
    runtime: 30 # minutes
    # slurm_partition: gpu
    # slurm_account: my-lab
  train: # the same keys
    gpu: 1
    mem_mb: 8000
    runtime: 60
