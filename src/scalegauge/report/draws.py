"""Posterior draws for ArviZ: as its own container, and as a netCDF file."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from scalegauge.contents import Contents, Draws
from scalegauge.errors import InputError, missing_extra
from scalegauge.files import FilePath, check_draws_file, whole_file
from scalegauge.version import __version__


def to_arviz(result: Contents) -> Any:
    """An InferenceData under ArviZ 0.x, and the xarray DataTree that took its place from 1.0."""
    if not find_spec("arviz"):
        raise missing_extra("bayes", "Exporting draws")
    tree = _tree(result)
    import arviz

    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def write_draws(result: Contents, path: FilePath) -> None:
    check_draws_file(path)
    tree = _tree(result)
    with whole_file(path, result.inputs) as draft:
        # HDF5 is kept away from the disk: it cannot close a file cleanly once the disk is full.
        draft.write_bytes(tree.to_netcdf(engine="h5netcdf"))


def _tree(result: Contents) -> Any:
    """Several scales or groups lie along the further dimension `analysis`."""
    if not result.draws:
        raise InputError("This result has no posterior draws. They come from reliability with --bayes.")
    import xarray

    analyses = [_groups(draws) for draws in result.draws]
    groups = analyses[0]
    if result.draws[0].name:
        names = xarray.DataArray(np.array([draws.name for draws in result.draws], object), dims="analysis")
        groups = {
            group: xarray.concat([each[group] for each in analyses], names, join="outer").transpose(
                "chain", "draw", ...
            )
            for group in groups
        }
    made_by = {"inference_library": "scalegauge", "inference_library_version": __version__}
    return xarray.DataTree.from_dict({group: dataset.assign_attrs(made_by) for group, dataset in groups.items()})


def _groups(draws: Draws) -> dict[str, Any]:
    import xarray

    axes = ("chain", "draw", "item")
    numbers = dict(zip(axes, map(np.arange, draws.statistics["diverging"].shape), strict=False))
    posterior, statistics = (
        xarray.Dataset({name: (axes[: values.ndim], values.copy()) for name, values in arrays.items()}, numbers)
        for arrays in (draws.variables, draws.statistics)
    )
    return {"posterior": posterior.assign_coords(item=np.array(draws.items, object)), "sample_stats": statistics}
