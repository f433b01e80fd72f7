import pytest
import torch

from mps.devices import Emulator, Mac


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    return Emulator(tmp_path_factory.mktemp("emulator"))


@pytest.fixture
def mps(request):
    return Mac() if torch.backends.mps.is_available() else request.getfixturevalue("emulator")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
