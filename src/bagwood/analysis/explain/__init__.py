"""SHAP values, partial dependence and interactions."""
