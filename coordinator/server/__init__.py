"""Offers studies to enrolled sites, takes their results, and shows each study's report."""
