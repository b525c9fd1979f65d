"""Bootstrap, bagging and random forests.

Names are imported when first used, so that the command starts without Numba or scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bagwood import distributed as distributed
    from bagwood import reference as reference
    from bagwood.analysis.evaluation.oob_evaluation import OOBEvaluation as OOBEvaluation
    from bagwood.analysis.evaluation.oob_evaluation import oob_evaluation as oob_evaluation
    from bagwood.analysis.evaluation.survival_evaluation import SurvivalEvaluation as SurvivalEvaluation
    from bagwood.analysis.explain.interactions import Interactions as Interactions
    from bagwood.analysis.explain.interactions import interactions as interactions
    from bagwood.analysis.explain.partial_dependence import PartialDependence as PartialDependence
    from bagwood.analysis.explain.partial_dependence import partial_dependence as partial_dependence
    from bagwood.analysis.explain.shap import ShapValues as ShapValues
    from bagwood.analysis.explain.shap import shap_values as shap_values
    from bagwood.analysis.importance.oob_importance import oob_importance as oob_importance
    from bagwood.analysis.importance.result import Importance as Importance
    from bagwood.analysis.proximity import Proximity as Proximity
    from bagwood.analysis.proximity import proximity as proximity
    from bagwood.analysis.selection.boruta_selector import BorutaSelector as BorutaSelector
    from bagwood.analysis.selection.selector import OOBFeatureSelector as OOBFeatureSelector
    from bagwood.analysis.tuning.estimators import TunedForestClassifier as TunedForestClassifier
    from bagwood.analysis.tuning.estimators import TunedForestRegressor as TunedForestRegressor
    from bagwood.formats.export.api import to_onnx as to_onnx
    from bagwood.formats.export.api import to_treelite as to_treelite
    from bagwood.formats.model_file import load as load
    from bagwood.formats.model_file import save as save
    from bagwood.formats.old_pickles import load_pickle as load_pickle
    from bagwood.models.adaboost.estimators import AdaBoostClassifier as AdaBoostClassifier
    from bagwood.models.adaboost.estimators import AdaBoostRegressor as AdaBoostRegressor
    from bagwood.models.auto.estimators import AutoClassifier as AutoClassifier
    from bagwood.models.auto.estimators import AutoRegressor as AutoRegressor
    from bagwood.models.bagging.estimators import BaggingClassifier as BaggingClassifier
    from bagwood.models.bagging.estimators import BaggingRegressor as BaggingRegressor
    from bagwood.models.boosting.estimators import GradientBoostingClassifier as GradientBoostingClassifier
    from bagwood.models.boosting.estimators import GradientBoostingRegressor as GradientBoostingRegressor
    from bagwood.models.forest.quantile import QuantileForestRegressor as QuantileForestRegressor
    from bagwood.models.forest.random_forest import ExtraTreesClassifier as ExtraTreesClassifier
    from bagwood.models.forest.random_forest import ExtraTreesRegressor as ExtraTreesRegressor
    from bagwood.models.forest.random_forest import RandomForestClassifier as RandomForestClassifier
    from bagwood.models.forest.random_forest import RandomForestRegressor as RandomForestRegressor
    from bagwood.models.imputer.estimator import ForestImputer as ForestImputer
    from bagwood.models.isolation.estimator import IsolationForest as IsolationForest
    from bagwood.models.params.decision import Decision as Decision
    from bagwood.models.survival.estimator import RandomSurvivalForest as RandomSurvivalForest
    from bagwood.models.tree.decision_tree import DecisionTreeClassifier as DecisionTreeClassifier
    from bagwood.models.tree.decision_tree import DecisionTreeRegressor as DecisionTreeRegressor
    from bagwood.models.tree.id3_c45 import C45Classifier as C45Classifier
    from bagwood.models.tree.id3_c45 import ID3Classifier as ID3Classifier
    from bagwood.report.pages import write_report as write_report
    from bagwood.resampling.bootstrap import bootstrap as bootstrap
    from bagwood.resampling.result import BootstrapResult as BootstrapResult
    from bagwood.tables.files.dataset import read_table as read_table
    from bagwood.workflows.with_threshold import with_threshold as with_threshold

__version__ = "0.1.0"

_SUBMODULES = ("distributed", "reference")
_NAMES_BY_MODULE = {
    "analysis.evaluation.oob_evaluation": ["OOBEvaluation", "oob_evaluation"],
    "analysis.evaluation.survival_evaluation": ["SurvivalEvaluation"],
    "analysis.explain.interactions": ["Interactions", "interactions"],
    "analysis.explain.partial_dependence": ["PartialDependence", "partial_dependence"],
    "analysis.explain.shap": ["ShapValues", "shap_values"],
    "analysis.importance.oob_importance": ["oob_importance"],
    "analysis.importance.result": ["Importance"],
    "analysis.proximity": ["Proximity", "proximity"],
    "analysis.selection.boruta_selector": ["BorutaSelector"],
    "analysis.selection.selector": ["OOBFeatureSelector"],
    "analysis.tuning.estimators": ["TunedForestClassifier", "TunedForestRegressor"],
    "formats.export.api": ["to_onnx", "to_treelite"],
    "formats.model_file": ["load", "save"],
    "formats.old_pickles": ["load_pickle"],
    "models.adaboost.estimators": ["AdaBoostClassifier", "AdaBoostRegressor"],
    "models.auto.estimators": ["AutoClassifier", "AutoRegressor"],
    "models.bagging.estimators": ["BaggingClassifier", "BaggingRegressor"],
    "models.boosting.estimators": ["GradientBoostingClassifier", "GradientBoostingRegressor"],
    "models.forest.quantile": ["QuantileForestRegressor"],
    "models.forest.random_forest": [
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ],
    "models.imputer.estimator": ["ForestImputer"],
    "models.isolation.estimator": ["IsolationForest"],
    "models.params.decision": ["Decision"],
    "models.survival.estimator": ["RandomSurvivalForest"],
    "models.tree.decision_tree": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
    "models.tree.id3_c45": ["C45Classifier", "ID3Classifier"],
    "report.pages": ["write_report"],
    "resampling.bootstrap": ["bootstrap"],
    "resampling.result": ["BootstrapResult"],
    "tables.files.dataset": ["read_table"],
    "workflows.with_threshold": ["with_threshold"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"bagwood.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'bagwood' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"bagwood.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]


def _public_class(name: str) -> type | None:
    found = __getattr__(name) if name in _MODULE_OF else None
    return found if isinstance(found, type) else None


def _new_instance(name: str) -> object:
    """Pickles call this, so it must keep its name and stay in this module."""
    return object.__new__(__getattr__(name))


def _unpickle_model(model: Any, state: tuple[Any, ...]) -> None:
    """Pickles call this too."""
    importlib.import_module("bagwood.models.base").unpickle_model(model, *state)
