"""Regions' spectra as CSV: one row a band, under one header row."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unprism.io.atomic import staged
from unprism.io.records import write_record

if TYPE_CHECKING:
    import xarray


def write_spectra(path: Path, spectra: "xarray.Dataset") -> None:
    """The record beside it keeps the angles, and tells our file from one that a user edited."""
    if "wavelength" in spectra:
        columns = {"wavelength_nm": spectra["wavelength"].values}
    else:
        columns = {"band": np.arange(spectra.sizes["band"])}
    for index, region in enumerate(spectra["region"].values):
        for part in ("mean", "std"):
            if part in spectra:
                columns[f"{part}_{region.replace(',', '_')}"] = spectra[part].values[index]
    attrs = dict(spectra.attrs)
    if "reference" in spectra:
        columns["reference"] = spectra["reference"].values
        angles = zip(spectra["region"].values, spectra["angle"].values, strict=True)
        attrs["angle_deg"] = {name: None if np.isnan(angle) else angle for name, angle in angles}

    with staged(path) as temporary:
        with temporary.open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(columns)
            for band in zip(*columns.values(), strict=True):
                table.writerow("" if np.isnan(value) else f"{value:.7g}" for value in band)
        write_record(path, temporary, attrs, None)
