"""Saves a scikit-learn model for MLServer: the path, then the coefficients, the intercept first."""

import sys
from importlib.metadata import version

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression

coefficients = np.array(sys.argv[2:], float)
model = LogisticRegression()
model.classes_, model.intercept_, model.coef_ = np.array([0, 1]), coefficients[:1], coefficients[None, 1:]
joblib.dump(model, sys.argv[1])
print("mlserver", version("mlserver"))
