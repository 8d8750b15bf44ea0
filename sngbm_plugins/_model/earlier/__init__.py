"""All that files of formats 1 and 2 need in order to predict as they did. Nothing here fits.

Those files do not hold the constants that their formulas read, so these must never change.
"""
