rule simulate:
    input:
        scene_and_mask=ancient(study.sources("simulate")),
    output:
        snapshot=directory("results/store/simulated/{name}.zarr"),
    log:
        ".unprism/logs/simulate/{name}.log",
    run:
        study.run(rule, wildcards.name)


rule import_snapshot:
    input:
        capture_mask_and_dark=ancient(study.sources("import_snapshot")),
    output:
        snapshot=directory("results/store/imported/{name}.zarr"),
    log:
        ".unprism/logs/import_snapshot/{name}.log",
    run:
        study.run(rule, wildcards.name)
