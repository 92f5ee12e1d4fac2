"""From a spec to rows, folds, fits, an evaluation and a model."""
