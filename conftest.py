"""overlay/test is written for a patched torch. Here it runs through the drop-in."""

import pytest

import aten_overlay


@pytest.fixture(autouse=True)
def dropin_for_overlay_tests(request):
    if request.path.is_relative_to(request.config.rootpath / "overlay"):
        with aten_overlay.enabled():
            yield
    else:
        yield
