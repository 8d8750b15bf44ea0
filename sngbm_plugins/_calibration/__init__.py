"""From the boosters' outputs on unseen rows to the distribution that is served.

Nothing here knows of boosters, folds or workers.
"""
