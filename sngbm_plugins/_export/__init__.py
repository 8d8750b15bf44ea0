"""Serving without this package.

The way from the boosters' outputs to the mean and the quantiles is written once, as a graph of
simple array operations. It becomes part of an ONNX file, or data that a short script runs.
"""
