import pytest

import aten_overlay
from patched import make_patched_source
from scenario import Scenario


@pytest.fixture
def s(tmp_path):
    return Scenario(tmp_path)


@pytest.fixture(scope="session")
def patched_source(tmp_path_factory):
    return make_patched_source(tmp_path_factory.mktemp("patched"))


@pytest.fixture(autouse=True)
def dropin_for_overlay_tests(request):
    """overlay/test is written for a patched torch. Here it runs through the drop-in."""
    if request.path.is_relative_to(request.config.rootpath / "overlay"):
        with aten_overlay.enabled():
            yield
    else:
        yield
