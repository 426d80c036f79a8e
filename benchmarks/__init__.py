"""Times the installed commands as whole processes, beside their baselines in the same run."""
