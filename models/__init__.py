"""Arrays in, numbers out: scoring and metrics. Nothing here knows SQL or OMOP."""
