import hashlib

from coordinator.network import gather
from study_packages.identities import Identity
from study_packages.packages import Package
from study_packages.result_files import SignedResult

ANYBODY = Identity(format=1, role="site", name="Anybody", ed25519="A" * 43 + "=")


def network_of(study, results):
    """Results as the coordinator holds them once they are verified."""
    signed = (
        SignedResult(item, hashlib.sha256(item.site.encode()).hexdigest(), ANYBODY, item.site) for item in results
    )
    return gather(Package(study, "0" * 64, ANYBODY), signed)
