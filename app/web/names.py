"""What pages and plots call the API's metrics and figures."""

NAMES = {
    "n": "Rows",
    "n_rows": "Training rows",
    "auc": "AUC",
    "auc_ci": "AUC, 95% interval",
    "ks": "KS",
    "f1": "F1",
    "mcc": "MCC",
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "adjusted_r2": "Adjusted R²",
    "kl_divergence": "KL divergence",
    "zero_one": "Error rate",
    "brier": "Brier score",
    "focal": "Focal loss",
    "exponential": "Exponential loss",
    "hinge": "Hinge loss",
    "huber": "Huber loss",
    "log_cosh": "Log-cosh loss",
    "quantile": "Quantile loss",
    "aic": "AIC",
    "bic": "BIC",
    "df_residual": "Residual degrees of freedom",
    "edf": "Degrees of freedom",
    "f_statistic": "F statistic",
    "f_p_value": "F test’s p-value",
    "breusch_pagan_p": "Breusch-Pagan p-value",
    "residual_std_error": "Residual standard error",
    "l1_ratio": "L1 ratio",
    "pseudo_r2": "Pseudo-R²",
}
ROW_SETS = {"test": "Test", "cv": "Cross-validated", "validation": "Validation", "train": "Training"}


def name_of(key: str) -> str:
    return NAMES.get(key) or key.replace("_", " ").capitalize()
