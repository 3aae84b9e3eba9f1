import pytest
from hypothesis import HealthCheck, settings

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
