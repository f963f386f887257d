"""Processes that work beside the loop, and must take neither its cores nor its secrets."""

import os
import sys

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_OUR_PACKAGES = {"PYTHONSAFEPATH": "1"}  # or a `config.py` in the user's folder would be imported for ours
_IDLE_PRIORITY_CLASS = 0x40


def child_environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("BARCAST_")}
    return inherited | _ONE_THREAD | _OUR_PACKAGES


def take_lowest_priority() -> None:
    """Call it before any thread is started: on Linux each thread has a priority of its own."""
    if sys.platform == "win32":
        import ctypes

        this_process = ctypes.c_void_p(-1)  # as GetCurrentProcess gives it
        ctypes.windll.kernel32.SetPriorityClass(this_process, _IDLE_PRIORITY_CLASS)
    else:
        os.nice(19)
