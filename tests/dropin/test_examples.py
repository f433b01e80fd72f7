import re
import runpy

import pytest

import aten_overlay
from scenario import REPOSITORY


@pytest.mark.parametrize(
    ("name", "quality", "bound"),
    [
        ("kalman", r"position error: (\S+) filtered", 0.13),
        ("rigid_alignment", r"rotation's entry: (\S+)", 0.003),
        ("gaussian_process", r"posterior mean: (\S+)", 0.03),
    ],
)
def test_example(name, quality, bound, monkeypatch, capsys):
    monkeypatch.syspath_prepend(REPOSITORY / "examples")
    runpy.run_path(str(REPOSITORY / f"examples/{name}.py"))
    output = capsys.readouterr().out
    assert float(re.search(r"largest answer: (\S+)", output)[1]) < 1e-4
    assert float(re.search(quality, output)[1]) < bound


def test_the_costs_of_a_controller_are_learned(capsys):
    with aten_overlay.enabled(False):
        runpy.run_path(str(REPOSITORY / "examples/learn_costs.py"))
    assert float(re.search(r"relative error: (\S+)", capsys.readouterr().out)[1]) < 0.02


def test_the_functions_print_what_the_manual_says(capsys):
    page = (REPOSITORY / "docs/functions.md").read_text()
    program = "".join(re.findall(r"```python\n(.*?)```", page, re.S))
    with aten_overlay.enabled(False):
        exec(program, {})
    expected = re.findall(r"^print\(.*  # (.*\))", program, re.M)
    assert expected and capsys.readouterr().out.splitlines() == expected
