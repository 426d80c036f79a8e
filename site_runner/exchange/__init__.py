"""Fetches studies from a coordinator's server and submits results to it. No other part of the runner speaks HTTP."""
