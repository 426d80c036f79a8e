"""The contract between coordinator and site: studies, results, disclosure rules, identities and signed files."""
