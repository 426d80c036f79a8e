"""The parts of a frozen model. `models.scoring.FrozenModel` puts them together."""
