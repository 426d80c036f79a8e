from types import SimpleNamespace

import pytest

from tests.support.clinic import STUDY, busy_clinic


@pytest.fixture
def ran_once(coordinator, tmp_path):
    """A study that one site has run."""
    package, site = coordinator.build(STUDY), coordinator.site("North", busy_clinic(tmp_path / "cdm").write())
    return SimpleNamespace(package=package, site=site, result=site.result_of(package))
