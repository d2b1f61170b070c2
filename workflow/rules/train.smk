rule train:
    input:
        scenes_mask_and_start=ancient(study.sources("train")),
    output:
        weights="results/store/weights/{name}.safetensors",
    log:
        ".unprism/logs/train/{name}.log",
    threads: lambda wildcards: study.threads(workflow.cores)
    resources:
        gpu=study.gpus_per_solve,
    run:
        study.run(rule, wildcards.name, threads)
