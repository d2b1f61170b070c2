rule evaluate:
    input:
        cube_and_capture=ancient(study.cube_and_capture),
        truth_and_external_cube=ancient(study.sources("evaluate")),
    output:
        scores=directory("results/store/scores/{name}"),
    log:
        ".unprism/logs/evaluate/{name}.log",
    run:
        study.run(rule, wildcards.name)
