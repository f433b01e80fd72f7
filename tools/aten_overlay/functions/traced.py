"""Importing this lets torch.compile keep the matrix functions in one graph.

Its front end refuses an autograd.Function that has a forward mode, so it is told to leave these
calls to the back end. That loads the compiler, which eager programs should not wait for.
"""

import torch

from . import calls, maps, powers, roots

torch.compiler.allow_in_graph(
    [
        calls.run,
        maps.recompose,
        maps.track_values,
        powers.logarithm,
        powers.power,
        roots.polar,
        roots.square_root,
    ]
)
