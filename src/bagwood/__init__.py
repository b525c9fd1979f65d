"""Bootstrap, bagging and random forests.

Names are imported when first used, so that the command starts without Numba or scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bagwood.formats.model_file import load as load
    from bagwood.formats.model_file import save as save
    from bagwood.models.forests import ExtraTreesClassifier as ExtraTreesClassifier
    from bagwood.models.forests import ExtraTreesRegressor as ExtraTreesRegressor
    from bagwood.models.forests import RandomForestClassifier as RandomForestClassifier
    from bagwood.models.forests import RandomForestRegressor as RandomForestRegressor
    from bagwood.models.gradient_boosting import GradientBoostingClassifier as GradientBoostingClassifier
    from bagwood.models.gradient_boosting import GradientBoostingRegressor as GradientBoostingRegressor
    from bagwood.models.single_trees import DecisionTreeClassifier as DecisionTreeClassifier
    from bagwood.models.single_trees import DecisionTreeRegressor as DecisionTreeRegressor
    from bagwood.tables.files import read_table as read_table

__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "formats.model_file": ["load", "save"],
    "models.forests": [
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ],
    "models.gradient_boosting": ["GradientBoostingClassifier", "GradientBoostingRegressor"],
    "models.single_trees": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
    "tables.files": ["read_table"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'bagwood' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"bagwood.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
