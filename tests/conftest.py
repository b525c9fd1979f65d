import sys
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def penguins_csv():
    return ROOT / "examples" / "penguins.csv"


@pytest.fixture
def data_folder():
    """A folder of public tables beside the checkout. Tests that need it skip where there is none."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no folder of public tables")
    return folder
