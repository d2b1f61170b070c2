rule init_dip:
    input:
        snapshot=ancient(study.snapshot_of),
    output:
        start=temp(directory(".unprism/starts/{name}")),
    log:
        ".unprism/logs/{name}.start.log",
    run:
        study.start(wildcards.name, output.start)


# Running checkpoints are not outputs, because Snakemake deletes a failed job's.
rule solve:
    input:
        snapshot=ancient(study.snapshot_of),
        start=ancient(rules.init_dip.output.start),
    output:
        cube=directory("results/store/cubes/{name}.zarr"),
    log:
        ".unprism/logs/{name}.log",
    threads: lambda wildcards: study.threads(workflow.cores)
    resources:
        gpu=study.gpus_a_solve,
    run:
        study.solve(wildcards.name, input.start, output.cube, threads)
