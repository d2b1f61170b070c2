# simulate (or import_snapshot) -> init_dip -> solve -> evaluate -> summary, for all that the
# config names; train comes before init_dip where a method asks for it. Each log starts with the
# command that repeats its job without Snakemake.
#
# Every output is named <scene>-<key>, and the key hashes all that it depends on. So a file that
# exists is up to date, whatever its age, and inputs are ancient().

from snakemake.utils import min_version

from unprism.study.workflow import Study

min_version("9.20")

# The study reads the file itself, as YAML 1.2 like DVC, where Snakemake's `config` follows 1.1.
study = Study(workflow.overwrite_configfiles, workflow.config_settings.config)


wildcard_constraints:
    name=r"[A-Za-z0-9_-]+",


# Only solves and trainings are worth a cluster's queue.
localrules:
    simulate,
    import_snapshot,
    init_dip,
    evaluate,
    summary,


include: "rules/measure.smk"
include: "rules/train.smk"
include: "rules/solve.smk"
include: "rules/score.smk"


# It declares no outputs, so it always runs: its files have fixed names, and could be stale.
rule summary:
    default_target: True
    input:
        finished=ancient(study.results),
    log:
        ".unprism/logs/summary.log",
    run:
        study.summarize()


onstart:
    study.claim()


onsuccess:
    study.summarize_if_skipped(job.rule.name for job in workflow.dag.jobs)


onerror:
    study.summarize_failure()
