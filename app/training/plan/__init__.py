"""From a spec to the candidates to fit, and the rows and folds to fit them on."""
