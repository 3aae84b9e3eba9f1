import pytest

from support.scenarios import *  # noqa: F403

pytestmark = [pytest.mark.anywhere, pytest.mark.kubelet]
