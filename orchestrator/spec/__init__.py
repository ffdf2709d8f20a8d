"""The domain's types and pure functions, which the laptop and the nodes share.

This package is sent to nodes with `node`, so it too uses only the standard library of Python 3.8.
"""
