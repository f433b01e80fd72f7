"""Loaded into pytest beside the wheel: picks OpInfo tests, forces a route, and reports."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import pytest

from .. import route_counts
from .scope import FUNCTION_OPINFOS

_outcomes: dict[str, str] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--overlay-route", default="auto")
    parser.addoption("--overlay-ops", default="", help="keep only the tests of these OpInfos")
    parser.addoption("--overlay-report", type=Path)


def pytest_configure(config: pytest.Config) -> None:
    """The suites make their tests when they are imported, so ours join the list before that."""
    if FUNCTION_OPINFOS in config.getoption("--overlay-ops").split(","):
        from torch.testing._internal.common_methods_invocations import op_db

        from .function_opinfos import OPINFOS

        op_db.extend(OPINFOS)


def names_an_op(test: str, ops: Iterable[str]) -> bool:
    """An OpInfo test is named test_WHAT_OP_DEVICE, with or without a dtype after it.

    A star in an op's name stands for any letters.
    """
    names = "|".join(re.escape(op).replace(r"\*", r"\w*") for op in ops)
    return re.search(rf"_({names})_(cpu|cuda|mps|meta)(_|$)", test, re.I) is not None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if ops := config.getoption("--overlay-ops"):
        items[:] = [item for item in items if names_an_op(item.name, ops.split(","))]
    if (route := config.getoption("--overlay-route")) != "auto":
        import torch

        torch.ops.batched_linalg.set_policy(route)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    test = report.nodeid.removeprefix("test/")
    if _outcomes.get(test) != "failed" and (report.when == "call" or not report.passed):
        expected = report.skipped and hasattr(report, "wasxfail")
        _outcomes[test] = "xfailed" if expected else report.outcome


def pytest_sessionfinish(session: pytest.Session) -> None:
    document = {"outcomes": _outcomes, "routes": route_counts()}
    session.config.getoption("--overlay-report").write_text(json.dumps(document, indent=1))
