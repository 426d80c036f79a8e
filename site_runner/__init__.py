"""The site analyst's command: configuration, pipeline, review and release."""
