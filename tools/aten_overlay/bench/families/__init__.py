"""Each module here has a dict OPS, whose keys are literal names. This file loads no torch."""

import ast
from pathlib import Path

MODULES = sorted(Path(__file__).parent.glob("[!_]*.py"))


def op_names() -> tuple[str, ...]:
    """Read from the sources, so that --help can list the ops where torch is not installed."""
    names: list[str] = []
    for module in MODULES:
        for node in ast.parse(module.read_bytes()).body:
            match node:
                case ast.Assign(targets=[ast.Name(id="OPS")], value=ast.Dict(keys=keys)):
                    names += [ast.literal_eval(key) for key in keys if key]
    return tuple(names)
