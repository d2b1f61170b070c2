# simulate (or import) -> init_dip -> solve -> evaluate -> summary, for all that the config names.

from snakemake.utils import min_version

from unprism.study.workflow import Workflow

min_version("9.20")

study = Workflow(workflow.overwrite_configfiles, config)


wildcard_constraints:
    name=r"[A-Za-z0-9_-]+",


# Only solves are worth a cluster's queue.
localrules:
    simulate,
    import_snapshot,
    init_dip,
    evaluate,
    summary,


include: "workflow/rules/measure.smk"
include: "workflow/rules/solve.smk"
include: "workflow/rules/score.smk"


# It declares no outputs, so it always runs: its files have fixed names, and could be stale.
rule summary:
    default_target: True
    input:
        finished=ancient(study.targets),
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
