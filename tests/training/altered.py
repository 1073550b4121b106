"""Bundles that differ from another in their manifest."""

import shutil

import numpy as np
import orjson

from tilehalo.store.bundle import MANIFEST, Bundle
from tilehalo.timing import FUTURE


def altered(bundle, out, change=lambda calibration: None):
    """A copy that is named for its folder, after `change` has edited its calibration."""
    shutil.copytree(bundle.path, out)
    manifest = orjson.loads((out / MANIFEST).read_bytes()) | {"name": out.name}
    change(manifest["calibration"])
    (out / MANIFEST).write_bytes(orjson.dumps(manifest, option=orjson.OPT_SERIALIZE_NUMPY))
    return Bundle.read(out)


def no_tiles(calibration):
    calibration["tile_chances"] = np.zeros_like(calibration["tile_chances"])


def blurred_shares(calibration):
    calibration["share_widening"] = [2] * FUTURE


def small_halos(calibration):
    calibration["quantiles"]["history"] = np.subtract(calibration["quantiles"]["history"], 2)


def small_halos_with_an_audience(calibration):
    calibration["quantiles"]["audience"] = table = np.array(calibration["quantiles"]["audience"])
    table[1:] -= 2
