import sys

from unprism.cli.options import Output, Text


def export(
    *,
    output: Output,
    dataset: Text = None,
    scene: Text = None,
    mask: Text = None,
    noise: Text = None,
    method: Text = None,
    seed: Text = None,
    overwrite: bool = False,
) -> int:
    """Write a study's cubes under plain names.

    Args:
        output: A name such as cubes/{scene}_{method}.mat, which may also hold {dataset}, {mask},
            {noise} and {seed}. It ends in .zarr, .mat, .npy, .tif or .hdr (ENVI).
        dataset: Only the cubes of this data set.
        scene: Only those of this scene.
        mask: Only those of this mask.
        noise: Only those of this noise level.
        method: Only those of this method.
        seed: Only those of this seed.
        overwrite: Replace an existing output even if unprism did not write it.
    """
    from unprism.study.export import chosen_runs, export_cubes
    from unprism.study.rows import LABELS

    given = zip(LABELS, (dataset, scene, mask, noise, method, seed), strict=True)
    runs = chosen_runs({label: value for label, value in given if value is not None})
    for path in export_cubes([run for run in runs if run["status"] == "ok"], output, overwrite):
        print(path)
    failed = [run["run"] for run in runs if run["status"] != "ok"]
    for name in failed:
        print(f"unprism: {name} has no cube, since it failed", file=sys.stderr)
    return 1 if failed else 0
