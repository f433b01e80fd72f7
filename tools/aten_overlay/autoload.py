"""The entry point that `import torch` calls. It obeys the variable ATEN_OVERLAY."""

import os
import sys
from contextlib import suppress

from .dropin import switch
from .errors import OverlayError

VARIABLE = "ATEN_OVERLAY"
# `aten-overlay run --report` names the folder in which each process leaves its totals.
REPORT_FOLDER = "ATEN_OVERLAY_REPORT"
OFF, ON, STRICT = ("", "0", "off", "false", "no"), ("1", "on", "true", "yes"), "strict"


def on_import() -> None:
    setting = os.environ.get(VARIABLE, "").strip().lower()
    if setting in OFF:
        return
    try:
        if setting not in (*ON, STRICT):
            raise OverlayError(f"{VARIABLE} is '{setting}', and may be 0, 1 or {STRICT}")
        switch.enable_quietly(report_to=os.environ.get(REPORT_FOLDER))
    except Exception as error:
        if setting == STRICT:
            raise
        with suppress(Exception):  # The failure may have come after the routes were turned on.
            switch.disable()
        cause = error if isinstance(error, OverlayError) else f"of {type(error).__name__}: {error}"
        print(f"aten-overlay: running on stock torch, because {cause}", file=sys.stderr)
        # Children would fail in the same way, and say so again.
        os.environ[VARIABLE] = "0"
