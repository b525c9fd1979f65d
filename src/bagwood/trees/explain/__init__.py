"""SHAP values, partial dependence and proximity."""
