"""Serving without this package.

The way from the boosters' outputs to the mean and the quantiles is the package's own code,
recorded as a graph of simple array operations. That becomes part of an ONNX file, or data
that a short script runs.
"""
