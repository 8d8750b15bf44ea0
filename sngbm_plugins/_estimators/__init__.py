"""The entry points: the regressor, `train` and the estimator around any other regressor."""
