import subprocess
import sys

import pytest

import aten_overlay
from patched import make_patched_source
from scenario import REPOSITORY, Scenario

# These take long to make, so the tests that use one run in the same process.
SHARED_FIXTURES = {"patched_source", "site"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Any other test stays with its file, or with its folder if that has the Metal emulator."""
    for item in items:
        shared = SHARED_FIXTURES.intersection(item.fixturenames)
        home = "mps" if item.path.parent.name == "mps" else item.path.stem
        item.add_marker(pytest.mark.xdist_group(min(shared, default=home)))


@pytest.fixture
def s(tmp_path):
    return Scenario(tmp_path)


@pytest.fixture(scope="session")
def patched_source(tmp_path_factory):
    return make_patched_source(tmp_path_factory.mktemp("patched"))


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The package, installed from a source archive."""
    tmp_path = tmp_path_factory.mktemp("package")

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    # Builds the archive, and the wheel from that.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", ".", REPOSITORY)
    site = tmp_path / "site packages"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        site,
        *tmp_path.glob("*.whl"),
    )
    return site


@pytest.fixture(scope="session")
def compiled_dropin():
    """Pytest remembers a fixture's error, so a compile that fails is not tried for every test."""
    with aten_overlay.enabled():
        pass


@pytest.fixture(autouse=True)
def dropin_for_overlay_tests(request):
    """overlay/test is written for a patched torch. Here it runs through the drop-in."""
    if request.path.is_relative_to(request.config.rootpath / "overlay"):
        request.getfixturevalue("compiled_dropin")
        with aten_overlay.enabled():
            yield
    else:
        yield
