"""`Parity` and `FEI` round a model that is not ours: anything with `predict_proba_one`."""
