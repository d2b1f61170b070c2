#!/usr/bin/env bash
# Installs unprism from a wheel under one Python and from a git URL under another, outside the
# checkout. Each runs a study and a reconstruction, then opens the other's store.
# scripts/install_test.sh python3.11 python3.12
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
cd "$root"

"$1" -m venv from-wheel
"$2" -m venv from-git
from-wheel/bin/pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
torch=$(grep '^torch==' "$checkout/constraints.txt")
from-wheel/bin/pip install --quiet --no-compile "$torch" dist/*.whl
from-git/bin/pip install --quiet --no-compile "$torch" "git+file://$checkout"

for venv in from-wheel from-git; do (
  export PATH=$root/$venv/bin:$PATH
  python --version
  unprism init "$venv-study"
  (cd "$venv-study" && snakemake --quiet all --config 'datasets={d: {scenes: builtin, size: 32}}')
  unprism simulate builtin:spheres --bin 4 -o "$venv-y.zarr"
  unprism reconstruct "$venv-y.zarr" --preset fast -o "$venv-x.zarr"
) done
from-wheel/bin/unprism evaluate from-git-x.zarr builtin:spheres
from-git/bin/unprism evaluate from-wheel-x.zarr builtin:spheres
