"""OMOP CDM in, rows out: concept sets, cohorts, populations and predictors, and their SQL."""
