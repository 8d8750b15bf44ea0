"""The objects that `predict_dist` returns, and the error shapes inside them."""
