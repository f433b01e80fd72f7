import os

import pytest

from maintainer import Maintainer


@pytest.fixture
def m(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_EDITOR", "true")
    monkeypatch.setenv("GIT_TEST_FSYNC", "0")
    return Maintainer(tmp_path)
