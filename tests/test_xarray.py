"""Results that xarray itself has saved."""

import pickle
from functools import partial

import numpy as np
import pytest
import xarray
from helpers import BRIEF, plain, scene
from studies import planned

import unprism

SCENE = 0.4 * plain(scene(24, 4))
NM = [450.0, 500.0, 550.0, 600.0]
SAVERS = {
    "4.nc": lambda result, path: result.to_netcdf(path, engine="netcdf4"),
    "3.nc": lambda result, path: result.to_netcdf(path, engine="scipy"),
    "2.zarr": lambda result, path: result.to_zarr(path, zarr_format=2),
    "3.zarr": lambda result, path: result.to_zarr(path, zarr_format=3, consolidated=False),
}
solve = partial(unprism.reconstruct, preset="fast", parameters=BRIEF, seed=2**31 + 1)


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("camera", [{"direction": "up", "bits": 11}, {"optics": "dual"}])
def test_a_saved_result_keeps_its_record(name, camera):
    snapshot = unprism.simulate(SCENE, wavelengths=NM, **camera)
    cube = solve(snapshot)
    SAVERS[name](snapshot, f"y{name}")
    SAVERS[name](cube, f"x{name}")
    assert cube.attrs["fit"]["residual"] > 0  # saving changes nothing in memory

    again = solve(f"y{name}", output="again.zarr")
    xarray.testing.assert_equal(again, cube)
    assert again.attrs | {"seconds": 0} == cube.attrs | {"seconds": 0}
    xarray.testing.assert_identical(unprism.load(f"x{name}"), cube["x"])
    scores = unprism.evaluate(cube, SCENE)
    assert scores["scale"] == pytest.approx(SCENE.max())
    assert unprism.evaluate(f"x{name}", SCENE) == scores
    options = {"consolidated": False} if name.endswith("zarr") else {}
    assert unprism.evaluate(xarray.load_dataset(f"x{name}", **options), SCENE) == scores


def test_a_study_plans_by_the_record_in_a_netcdf_file():
    unprism.simulate(SCENE, optics="video").to_netcdf("y.nc")
    (run,) = planned("datasets: {d: {snapshots: y.nc}}")
    assert run.snapshot.video


def test_a_part_of_a_result_and_a_pickled_one_can_be_saved_too():
    snapshot = pickle.loads(pickle.dumps(unprism.simulate(SCENE)))
    snapshot[["y"]].isel(detector_row=slice(4)).to_netcdf("part.nc")
    np.testing.assert_array_equal(xarray.load_dataset("part.nc")["y"], snapshot["y"][:4])
