rule init_dip:
    input:
        snapshot=ancient(study.snapshot),
        plug_ins_and_weights=ancient(study.sources("init_dip")),
        trained_weights=ancient(study.trained_weights),
    output:
        start=temp(directory(".unprism/starts/{name}")),
    log:
        ".unprism/logs/init_dip/{name}.log",
    run:
        study.run(rule, wildcards.name)


# Running checkpoints are not outputs, because Snakemake deletes a failed job's.
rule solve:
    input:
        snapshot=ancient(study.snapshot),
        start=ancient(study.start),
        plug_ins_and_weights=ancient(study.sources("solve")),
        trained_weights=ancient(study.trained_weights),
    output:
        cube=directory("results/store/cubes/{name}.zarr"),
    log:
        ".unprism/logs/solve/{name}.log",
    threads: lambda wildcards: study.threads(workflow.cores)
    resources:
        gpu=study.gpus_per_solve,
    run:
        study.run(rule, wildcards.name, threads)
