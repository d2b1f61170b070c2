from pathlib import Path

from unprism.startup import lasting_imports


def prune(*, delete: bool = False, config: list[Path] | None = None) -> None:
    """List a study's stored runs and checkpoints that its config no longer names.

    Args:
        delete: Delete them too.
        config: Keep the runs of this config, in place of config/config.yaml. May be repeated.
    """
    with lasting_imports():
        from unprism.study.prune import prune_study

    prune_study(config or (), delete)
