rule evaluate:
    input:
        snapshot_and_cube=ancient(study.snapshot_and_cube),
        truth_and_external_cube=ancient(study.sources("evaluate")),
    output:
        scores=directory("results/store/scores/{name}"),
    log:
        ".unprism/logs/evaluate/{name}.log",
    run:
        study.run(rule, wildcards.name)
