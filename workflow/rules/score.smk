rule evaluate:
    input:
        cube=ancient(study.cube_of),
    output:
        scores=directory("results/store/scores/{name}"),
    log:
        ".unprism/logs/{name}.log",
    run:
        study.evaluate(wildcards.name, output.scores)
