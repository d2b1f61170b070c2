from pathlib import Path


def init(folder: Path, /) -> None:
    """Start a study, which runs several methods on whole data sets and scores them.

    Args:
        folder: Where to put its config, its Snakemake workflow, and its git and DVC repository.
    """
    from unprism.study.scaffold import create_study

    create_study(folder)
    print(f"{folder} is ready: edit config/config.yaml there, and run `dvc repro` or `snakemake`")
