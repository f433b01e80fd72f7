"""What the benchmark reports, never how fast anything is."""

import dataclasses
import json
import sys
from functools import partial

import pytest
import torch

import aten_overlay
from aten_overlay.bench import (
    chains,
    fused,
    gpu_page,
    options,
    page,
    programs,
    rivals,
    thresholds,
    whole,
)
from aten_overlay.bench.families import elementwise
from aten_overlay.bench.measure import Case, measure
from aten_overlay.bench.ops import OPS, tensors_of
from aten_overlay.cli import main

QUICK = ["bench", "--rounds", "1"]


def test_the_flags_offer_every_op():
    assert tuple(OPS) == options.OP_NAMES


def test_each_declared_op_is_benchmarked():
    with aten_overlay.enabled():
        declared = {key.split(".")[0] for key in dict(torch.ops.batched_linalg.route_counts())}
    public = {name for name in declared if not name.startswith("_")}
    assert len(public) > 20 and public <= {*OPS, *rivals.comparisons()}


def test_thresholds_has_a_row_for_each_kind_of_dtype(capsys):
    assert main([*QUICK, "--thresholds", "--ops", "inv", "--sizes", "3", "65"]) == 0
    rows = [line.split(" | ")[:3] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [["| inv", "real", "18"], ["| inv", "complex", "18"]]


@pytest.mark.parametrize("cost", [0.8, 2.5])
def test_the_fit_finds_the_cost_behind_the_times(cost):
    def made_up(n, batch):
        wins = batch >= torch.ops.batched_linalg.smallest_batch("inv", cost, torch.float32, n, n)
        case = Case("inv", "float32", n, batch)
        return thresholds.Sample(case, "inv", n, n, 1 if wins else 4, 2, wins)

    with aten_overlay.enabled():
        samples = [made_up(n, batch) for n in range(2, 65) for batch in thresholds.BATCHES]
    assert thresholds.fit(samples) == pytest.approx(cost, rel=0.15)


def test_whole_programs(capsys, monkeypatch):
    def in_double():
        torch.set_default_dtype(torch.float64)
        return programs.dynamics()

    monkeypatch.setitem(sys.modules, "geoopt", None)
    monkeypatch.setattr(whole, "PROGRAMS", (programs.spd_embedding, programs.riccati, in_double))
    before = aten_overlay.route_counts().get("cholesky.lanes", 0)
    assert main([*QUICK, "--programs"]) == 0
    rows = [line.split(" | ")[0] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows[:3] == ["| riccati", "| in_double", "| Geometric mean"]
    assert rows[4] == "spd_embedding was left out: geoopt is not installed"
    assert rows[5].startswith("The mean is of 2 programs out of 3.")
    assert aten_overlay.route_counts()["cholesky.lanes"] > before
    assert torch.get_default_dtype() == torch.float32


# The programs that need no library, and an op that their gradients pass through.
OPS_OF_PROGRAMS = {
    programs.gaussian_head: "cholesky",
    programs.mixture: "cholesky",
    programs.dynamics: "matrix_exp",
    programs.beamformer: "solve",
    programs.riccati: "cholesky",
}


@pytest.mark.parametrize("program", OPS_OF_PROGRAMS)
def test_a_wrong_gradient_stops_the_whole_programs(program, monkeypatch):
    name = OPS_OF_PROGRAMS[program]
    right = getattr(torch.linalg, name)

    def spoiled(factor, *arguments):
        result = right(*arguments)
        if result.requires_grad and aten_overlay.is_enabled():
            result.register_hook(lambda gradient: factor * gradient)
        return result

    torch.manual_seed(0)
    work = program()
    whole.check_agreement(name, work)
    for factor in (0, -1, 1.1):
        monkeypatch.setattr(torch.linalg, name, partial(spoiled, factor))
        with pytest.raises(aten_overlay.OverlayError, match=r"gradient.* differs from stock's"):
            whole.check_agreement(name, work)


@pytest.fixture
def graphs(monkeypatch):
    """Stands in for Inductor, and notes for each graph whether the overlay was on."""
    states = []

    def backend(graph, inputs):
        states.append(aten_overlay.is_enabled())
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    return states


def peer_of_rubber(*inputs):
    return fused._step(chains.rubber(0)[0], inputs)


def test_chains(graphs, capsys, monkeypatch):
    def made_up_times(contenders, *settings, **options):
        return dict(zip(contenders, (24, 12, 6, 2, 8), strict=False))

    monkeypatch.setattr(fused, "interleaved", made_up_times)
    monkeypatch.setattr(fused, "_peers", lambda: {"rubber": peer_of_rubber})
    assert main([*QUICK, "--chains", "--batches", "70", "1000"]) == 0
    header, _, *rows, mean, peer = capsys.readouterr().out.splitlines()
    assert header.startswith("| Chain | 70 | 1,000 |")
    assert rows == [
        f"| {f.__name__} | 6.0 / 3.0 | 6.0 / 3.0 | {f.__doc__} |" for f in chains.CHAINS
    ]
    assert mean.startswith("| Geometric mean | 6.0 / 3.0 |")
    assert peer.startswith("| rubber, over Warp | 4.0 | 4.0 |")
    # Stock and the overlay each compile a chain of their own, once for all batches.
    assert graphs == [False, True] * len(chains.CHAINS)


@pytest.mark.parametrize("factor", [1.001, torch.nan])
def test_a_wrong_gradient_stops_the_chains(factor, graphs, monkeypatch, capsys):
    def spoiled_peer(*inputs):
        energy, force = peer_of_rubber(*inputs)()
        return lambda: [energy, factor * force]

    monkeypatch.setattr(fused, "CHAINS", [chains.rubber])
    monkeypatch.setattr(fused, "_peers", lambda: {"rubber": spoiled_peer})
    assert main([*QUICK, "--chains", "--batches", "70"]) == 1
    assert "rubber with a batch of 70: Warp gave a wrong result" in capsys.readouterr().err


@pytest.mark.parametrize("chain", [chains.kalman, chains.rubber, chains.damped_step])
def test_the_peer_computes_the_chains(chain):
    pytest.importorskip("warp")
    torch.manual_seed(0)
    function, inputs = chain(37)
    found = fused._peers()[chain.__name__](*inputs)()
    torch.testing.assert_close(found, fused._step(function, inputs)(), rtol=1e-4, atol=1e-5)


@pytest.fixture
def small_page(monkeypatch, tmp_path):
    monkeypatch.setattr(whole, "PROGRAMS", (programs.riccati,))
    monkeypatch.setattr(fused, "table", lambda batches, rounds: [f"| chains at {batches} |"])
    monkeypatch.setattr(rivals, "table", lambda rounds: ["| rivals |"])
    monkeypatch.setattr(page, "SIZES", (2, 8))
    monkeypatch.setattr(page, "MEGABYTE", options.Batch(20))
    monkeypatch.setattr(page, "STEPS", ["inv_backward"])
    monkeypatch.setattr(page, "OTHER_SHAPES", {"One": (5, options.Batch(1))})
    monkeypatch.setattr(page, "SHARED_SIDE", 4)
    monkeypatch.setattr(page, "DRAWS", 1)
    monkeypatch.setattr(page.sweep, "SWEPT", ["det"])
    return tmp_path / "page.md"


def test_the_page(small_page, monkeypatch, capsys):
    def made_up_times(case, *settings):
        stock_ns = {2: 2, 8: 8, 5: 0.5}[case.n] * getattr(torch, case.dtype).itemsize / 4
        return dataclasses.replace(measure(case, *settings), stock_ns=stock_ns, overlay_ns=1)

    monkeypatch.setattr(page, "measure", made_up_times)
    assert main([*QUICK, "--page", str(small_page)]) == 0
    text = small_page.read_text()
    assert text == capsys.readouterr().out
    top, whole_programs, compiled, *sections = text.split("\n## ")
    calls, gradients, other_sizes, against_scipy, shared, drawn, method = sections
    assert "Of 1 draws" in drawn
    assert "| rivals |" in against_scipy
    assert "| chains at (100, 1000, 10000, 100000, 1000000) |" in compiled
    assert f"--threads {torch.get_num_threads()} --rounds 1" in top and torch.__version__ in top
    assert "| riccati |" in whole_programs and programs.riccati.__doc__ in whole_programs
    assert all(f"| {op} | 4.0 | 8.0 | 8.0 | 16.0 |" in calls for op in page.CALLS)
    assert "| inv | 4.0 | 8.0 | 8.0 | 16.0 |" in gradients and "| eigh | 0.5 |" in other_sizes
    assert "| lstsq, with backward |" in shared
    assert "4 lost more than 5%" in method and "was 0.50, for `solve`" in method


def test_the_figures_for_a_gpu(monkeypatch):
    """The CPU stands in for the device."""
    columns = {"Few": ("float32", [3], options.Batch(20))}
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "X1")
    monkeypatch.setattr(whole, "PROGRAMS", (programs.riccati,))
    monkeypatch.setattr(gpu_page, "COLUMNS", columns)
    monkeypatch.setattr(gpu_page, "LARGE_COLUMNS", columns)
    monkeypatch.setattr(gpu_page, "FUNCTION_BATCH", 20)
    monkeypatch.setattr(gpu_page, "FUNCTION_SIDES", (3,))
    text = "\n".join(gpu_page.lines({"device": "cpu", "torch": "2.0"}, rounds=1))
    count = len(gpu_page.CALLS + gpu_page.STEPS + gpu_page.LARGE_CALLS)
    assert "on an X1, with torch 2.0" in text and f"Of these {count} calls" in text
    names = ("riccati", *gpu_page.CALLS, *gpu_page.STEPS, "eig", "matrix_log")
    assert all(f"| {name} | " in text for name in names)


def test_a_wrong_result_leaves_the_old_page(small_page, monkeypatch, capsys):
    monkeypatch.setattr(page, "CALLS", ["inv"])
    monkeypatch.setitem(OPS, "inv", dataclasses.replace(OPS["inv"], function=torch.clone))
    small_page.write_text("old")
    assert main([*QUICK, "--page", str(small_page)]) == 1
    assert "gave a wrong result" in capsys.readouterr().err and small_page.read_text() == "old"


def made_up_seconds(contenders, *settings):
    for contender in contenders.values():
        with contender.setting():
            contender.call()
    return {name: {"ours": 1, "scipy": 9, "stock": 4}[name] for name in contenders}


def test_the_functions_against_scipy(monkeypatch, capsys):
    monkeypatch.setattr(rivals, "MEGABYTE", options.Batch(20))
    monkeypatch.setattr(rivals, "interleaved", made_up_seconds)
    assert main([*QUICK, "--scipy", "--sizes", "3"]) == 0
    rows = capsys.readouterr().out.splitlines()[2:]
    assert len(rows) == len(rivals.comparisons())
    assert "| pivoted_qr | 9.0 | 4.0 | 4.0 | 9.0 |" in rows


def test_a_wrong_function_stops_the_comparison(monkeypatch, capsys):
    wrong = dataclasses.replace(rivals.comparisons()["nearest_rotation"], ours=torch.clone)
    monkeypatch.setattr(rivals, "comparisons", lambda: {"wrong": wrong})
    for name, message in (("wrong", "relative error"), ("unknown", "is not one of wrong")):
        assert main([*QUICK, "--scipy", name]) != 0
        assert message in capsys.readouterr().err


def test_compiled_steps(capsys):
    flags = [*QUICK, "--compiled", "--sizes", "3", "--dtypes", "float32", "--ops", "qr"]
    assert main(flags) == 1 and "choose --ops from solve_backward" in capsys.readouterr().err
    assert main([*flags, "inv_backward"]) == 0
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [row.split(" | ")[:3] for row in rows] == [["| inv_backward", "float32", "3"]]


def test_out_leaves_only_scratch_to_allocate(capsys):
    flags = ["--out", "--ops", "bmm", "inv", "elementwise", "--sizes", "7", "--dtypes", "float32"]
    assert main([*QUICK, *flags, "--json"]) == 0
    peaks = [row["overlay_peak_bytes"] for row in json.loads(capsys.readouterr().out)["rows"]]
    assert [peak < 10**5 for peak in peaks] == [True, True, False]


def test_table_json_and_plot(tmp_path, capsys):
    flags = ["--sizes", "2-3", "--batches", "1,9kB", "--dtypes", "Float32", "complex128"]
    flags += ["--peers", "numpy", "--route", "lanes", "--json", "--plot", str(tmp_path / "p.png")]
    assert main([*QUICK, *flags]) == 0
    output = capsys.readouterr()
    rows = json.loads(output.out)["rows"]
    assert len(rows) == len(OPS) * 2 * 2 * 2 and {row["route"] for row in rows} == {
        "lanes",
        "tiled",
        "stock",
    }
    without_lanes = {row["op"] for row in rows if row["route"] != "lanes"}
    assert without_lanes <= {"bmm_tall", "bmm_gram", "mm", *elementwise.OPS}
    row = next(r for r in rows if (r["op"], r["n"], r["batch"]) == ("inv", 3, 250))
    assert row["speedup"] == row["stock_ns"] / row["overlay_ns"] and "numpy" in row["peers_ns"]
    assert 9000 < row["overlay_peak_bytes"] < 2 * 9000 < row["stock_peak_bytes"]
    assert (
        f"{len(rows)}/{len(rows)} {list(OPS)[-1]}" in output.err
        and "rows lose more than 5%" in output.err
    )
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("factor", [1.01, torch.nan])
def test_a_wrong_result_stops_the_run(op, factor, monkeypatch, capsys):
    right = OPS[op].function

    def spoiled(*arguments):
        parts = [x if x.dtype == torch.int32 else x * factor for x in tensors_of(right(*arguments))]
        return parts if parts[1:] else parts[0]

    wrong = dataclasses.replace(OPS[op], function=spoiled)
    monkeypatch.setitem(OPS, op, wrong)
    assert (
        main([*QUICK, "--ops", op, "--sizes", "3", "--batches", "20", "--dtypes", "float32"]) == 1
    )
    assert "gave a wrong result" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--batches", "100GB"], "over the benchmark's limit"),
        (["--device", "abacus"], "cannot use --device abacus"),
        (["--json", "no/such/folder.json"], "cannot write"),
        (["--page", "no/such/folder.md"], "cannot write"),
        (["--page", "page.md", "--sizes", "3"], "--page chooses its own rows"),
        (["--chains", "--batches", "1MB"], "--chains takes --batches as counts"),
        (["--sweep", "1", "--sizes", "3"], "--sweep draws its own sizes"),
        (["--sweep", "1", "--ops", "inv", "polar"], "stock torch, which has no polar"),
        (["--plot", "picture.doc"], "--plot writes .png"),
    ],
)
def test_bad_flags_are_refused_before_anything_runs(flags, message, capsys):
    assert main([*QUICK, *flags]) == 1
    output = capsys.readouterr()
    assert message in output.err and not output.out
