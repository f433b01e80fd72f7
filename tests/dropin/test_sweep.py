"""What the benchmark's sweep draws and reports, never how fast anything is."""

from random import Random

import pytest
import torch

import aten_overlay
from aten_overlay.bench import draws, sweep
from aten_overlay.cli import main


@pytest.fixture(autouse=True)
def small_draws(monkeypatch):
    monkeypatch.setattr(draws, "MOST_BYTES", 4000)
    monkeypatch.setattr(draws, "LONGEST_SIDE", 20)
    monkeypatch.setattr(sweep, "fma_rate", lambda dtype, device: 1e30)


def time_with(monkeypatch, times):
    def made_up_times(contenders, rounds, *settings):
        for contender in contenders.values():
            with contender.setting():
                contender.call()
        return dict(zip(contenders, times(rounds), strict=True))

    monkeypatch.setattr(sweep, "interleaved", made_up_times)


def test_every_op_is_drawn_and_its_gradient_too(monkeypatch):
    time_with(monkeypatch, lambda rounds: (1, 1, 1))
    rows = list(sweep.measure(sweep.SWEPT, None, seed=1, count=4, rounds=1))
    assert {row.op for row in rows} == set(sweep.SWEPT)
    assert {"bmm", "eig", "lu_solve", "sum"} <= {row.op for row in rows if row.is_backward}
    assert {"lanes", "tiled"} <= {row.route for row in rows}
    text = " ".join(row.call for row in rows)
    assert all(word in text for word in [*list(draws.LAYOUTS)[1:], "complex128", "bfloat16"])


def test_the_seed_decides_a_draw():
    with aten_overlay.enabled():
        first, again, other = (draws.draw("qr", None, Random(seed)) for seed in (1, 1, 2))
    assert str(first) == str(again) != str(other)
    assert first.arguments[0].equal(again.arguments[0])


@pytest.mark.parametrize("layout", [*draws.LAYOUTS][1:-1])
def test_a_layout_changes_the_strides_alone(layout):
    x = torch.randn(5, 3, 4, dtype=torch.complex64)
    laid_out = draws.LAYOUTS[layout](x)
    assert laid_out.equal(x) and laid_out.stride() != x.stride()


def test_the_worst_come_first_and_a_loss_is_timed_again(monkeypatch, capsys):
    # The third draw only seems to lose, and the fourth does lose.
    times = iter([(60, 20, 1), (8, 4, 1), (1, 2, 1), (3, 2, 1), (1, 2, 1), (1, 4, 1)])
    time_with(monkeypatch, lambda rounds: next(times))
    monkeypatch.setattr(sweep, "DRAWS_OF_A_PRODUCT", 2)
    assert main(["bench", "--sweep", "5", "--draws", "2", "--ops", "bmm"]) == 0
    text = capsys.readouterr().out
    figures = [line.split(" | ")[-2:] for line in text.splitlines() if line.startswith("| bmm")]
    assert [speedup for speedup, _ in figures[:4]] == ["0.25", "1.50", "2.00", "3.00"]
    assert figures[4] == ["3.00", "20.0 |"]
    assert "Of 4 draws, 1 ran below 0.9" in text and "Of 4 products, 1 took over 8" in text
