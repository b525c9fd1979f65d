"""Bootstrap, bagging and random forests.

Names are imported when first used, so that the command starts without Numba or scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bagwood import distributed as distributed
    from bagwood.analysis.dependence import partial_dependence as partial_dependence
    from bagwood.analysis.evaluation import oob_evaluation as oob_evaluation
    from bagwood.analysis.importance import oob_importance as oob_importance
    from bagwood.analysis.interactions import interactions as interactions
    from bagwood.analysis.proximity import proximity as proximity
    from bagwood.analysis.selection import OOBFeatureSelector as OOBFeatureSelector
    from bagwood.analysis.shap import shap_values as shap_values
    from bagwood.analysis.tuning import TunedForestClassifier as TunedForestClassifier
    from bagwood.analysis.tuning import TunedForestRegressor as TunedForestRegressor
    from bagwood.formats.export.entry import to_onnx as to_onnx
    from bagwood.formats.export.entry import to_treelite as to_treelite
    from bagwood.formats.model_file import load as load
    from bagwood.formats.model_file import save as save
    from bagwood.models.adaboost import AdaBoostClassifier as AdaBoostClassifier
    from bagwood.models.adaboost import AdaBoostRegressor as AdaBoostRegressor
    from bagwood.models.bagging import BaggingClassifier as BaggingClassifier
    from bagwood.models.bagging import BaggingRegressor as BaggingRegressor
    from bagwood.models.forests import ExtraTreesClassifier as ExtraTreesClassifier
    from bagwood.models.forests import ExtraTreesRegressor as ExtraTreesRegressor
    from bagwood.models.forests import RandomForestClassifier as RandomForestClassifier
    from bagwood.models.forests import RandomForestRegressor as RandomForestRegressor
    from bagwood.models.gradient_boosting import GradientBoostingClassifier as GradientBoostingClassifier
    from bagwood.models.gradient_boosting import GradientBoostingRegressor as GradientBoostingRegressor
    from bagwood.models.imputer import ForestImputer as ForestImputer
    from bagwood.models.isolation_forest import IsolationForest as IsolationForest
    from bagwood.models.multiway_trees import C45Classifier as C45Classifier
    from bagwood.models.multiway_trees import ID3Classifier as ID3Classifier
    from bagwood.models.quantile_forest import QuantileForestRegressor as QuantileForestRegressor
    from bagwood.models.single_trees import DecisionTreeClassifier as DecisionTreeClassifier
    from bagwood.models.single_trees import DecisionTreeRegressor as DecisionTreeRegressor
    from bagwood.report.pages import write_report as write_report
    from bagwood.resampling.bootstrap import bootstrap as bootstrap
    from bagwood.tables.files.dataset import read_table as read_table

__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "analysis.dependence": ["partial_dependence"],
    "analysis.evaluation": ["oob_evaluation"],
    "analysis.importance": ["oob_importance"],
    "analysis.proximity": ["proximity"],
    "analysis.interactions": ["interactions"],
    "analysis.selection": ["OOBFeatureSelector"],
    "analysis.shap": ["shap_values"],
    "analysis.tuning": ["TunedForestClassifier", "TunedForestRegressor"],
    "formats.export.entry": ["to_onnx", "to_treelite"],
    "formats.model_file": ["load", "save"],
    "models.adaboost": ["AdaBoostClassifier", "AdaBoostRegressor"],
    "models.bagging": ["BaggingClassifier", "BaggingRegressor"],
    "models.forests": [
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ],
    "models.imputer": ["ForestImputer"],
    "models.multiway_trees": ["C45Classifier", "ID3Classifier"],
    "models.isolation_forest": ["IsolationForest"],
    "models.gradient_boosting": ["GradientBoostingClassifier", "GradientBoostingRegressor"],
    "models.quantile_forest": ["QuantileForestRegressor"],
    "models.single_trees": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
    "report.pages": ["write_report"],
    "resampling.bootstrap": ["bootstrap"],
    "tables.files.dataset": ["read_table"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name == "distributed":
        return importlib.import_module("bagwood.distributed")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'bagwood' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"bagwood.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__", "distributed"]
