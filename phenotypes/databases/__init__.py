"""Back ends that run a compiled plan on a site's data."""
