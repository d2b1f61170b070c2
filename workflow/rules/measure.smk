# Every output is named <scene>-<key>, and the key hashes all that it depends on. So a file that
# exists is up to date, whatever its age, and inputs are ancient().


rule simulate:
    output:
        snapshot=directory("results/store/simulated/{name}.zarr"),
    log:
        ".unprism/logs/{name}.log",
    run:
        study.measure(wildcards.name, output.snapshot)


rule import_snapshot:
    output:
        snapshot=directory("results/store/imported/{name}.zarr"),
    log:
        ".unprism/logs/{name}.log",
    run:
        study.measure(wildcards.name, output.snapshot)
