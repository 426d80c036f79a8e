"""Simulated sites for a rehearsal. The simulator only proposes records; the study selects from them."""
