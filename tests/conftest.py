import pytest
from hypothesis import HealthCheck, settings

from lab import releases

pytest.register_assert_rewrite("support")
# The same examples on every run, and no judgement by the clock.
settings.register_profile(
    "steady",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("steady")


@pytest.fixture(params=[pytest.param(r, marks=pytest.mark.by_release) for r in releases.offered()])
def release(request):
    """Each CoreDNS release that the lab has."""
    return request.param
