"""The pieces that predictors write their SQL with."""
