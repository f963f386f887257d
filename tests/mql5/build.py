"""Compiles a program with g++ and its sanitizers. Builds are kept under build/, by the hash of what went in."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from tests.mql5.properties import declarations
from tests.mql5.rewrite import MAIN, as_one_unit, inputs_of, planted, shipped_sources

SHIM = Path(__file__).with_name("shim")
CACHE = Path(__file__).resolve().parents[2] / "build" / "mql5"
HOST = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)
HANDLERS = {"OnInit": "return p.OnInit();", "OnDeinit": "p.OnDeinit(reason);", "OnTimer": "", "OnTick": ""}
STRICT = ["-Wall", "-Wshadow", "-Wconversion", "-Wsign-conversion", "-Werror"]

# The address sanitizer must be loaded before Python is, so it is used only in a process that was started with it.
_ADDRESS = ["-fsanitize=address"] if "libasan" in os.environ.get("LD_PRELOAD", "") else []
_FLAGS = ["-std=c++20", "-fPIC", "-fvisibility=hidden", "-fno-gnu-unique", *_ADDRESS]
_CHECKS = [
    "-fsanitize=undefined,float-divide-by-zero,float-cast-overflow",
    "-fno-sanitize=vptr,return,unreachable",  # -Wall already refuses a missing return
    "-ftrivial-auto-var-init=pattern",
    "-fno-lifetime-dse",
]
_READERS = {"string": "value", "double": "StringToDouble(value)"}


class CompileError(Exception):
    pass


class Program:
    """A loaded library. Any number of EAs can run from it at once."""

    def __init__(self, path, inputs):
        self.inputs, self.library = inputs, ctypes.PyDLL(str(path))
        pointer, text, number = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int
        for name, result, arguments in [
            ("mql_create", pointer, []),
            ("mql_destroy", None, [pointer]),
            ("mql_set_input", None, [pointer, text, text]),
            ("mql_answer", None, [text, number]),
            ("mql_handle", text, [pointer, HOST, text, number, number]),
        ]:
            function = getattr(self.library, name)
            function.restype, function.argtypes = result, arguments


def build(changes=None, *, source=None, optimised=False):
    """Return the shipped EA with `changes` planted in its text, or the program in `source`.

    An `optimised` one has no sanitizer, and is for timing.
    """
    return _build(tuple((changes or {}).items()), source, optimised)


@cache
def _build(changes, source, optimised):
    sources = planted(shipped_sources(), dict(changes)) | ({MAIN: source} if source else {})
    code = _as_class(sources)
    library = _folder() / f"{_digest(code)}{'-optimised' * optimised}.so"
    with FileLock(library.with_suffix(".lock")):
        if not library.exists():
            own, draft = library.with_suffix(".o"), library.with_suffix(".draft")
            compile_cpp(code, *(["-O2"] if optimised else [*STRICT, *_CHECKS]), "-c", "-o", own)
            _run(*_ADDRESS, "-shared", "-Wl,-Bsymbolic", "-o", draft, own, *_shim_objects())
            own.unlink()
            draft.replace(library)
    return Program(library, inputs_of(sources[MAIN]))


def compile_cpp(code, *options):
    _run(*_FLAGS, "-I", SHIM, "-I", _folder(), *options, "-xc++", "-", code=code)


def _as_class(sources):
    """With the globals as members of one object, a restart is a new object and needs no reloading."""
    setters = "".join(
        f'if (name == u"{name}"_s) p.{name} = {_READERS.get(kind, f"(decltype(p.{name}))StringToInteger(value)")};\n'
        for name, kind in inputs_of(sources[MAIN]).items()
    )
    calls = "".join(
        f"if (event == {number}) {call or f'p.{name}();'}\n"
        for number, (name, call) in enumerate(HANDLERS.items())
        if re.search(rf"^\w+ {name}\(", sources[MAIN], re.MULTILINE)
    )
    own = "[[maybe_unused]] Program_ &p = *(Program_ *)program;"
    return f"""#include "mql5.hpp"
namespace mql {{ struct Program_ {{
{as_one_unit(sources, MAIN)}
#line 1 "entry points"
}};
void *create_() {{ return new Program_(); }}
void destroy_(void *program) {{ delete (Program_ *)program; }}
void set_input_(void *program, const string &name, const string &value) {{ {own} {setters} }}
int handle_(void *program, int event, int reason) {{ {own} {calls} return 0; }}
}}"""


@cache
def _folder():
    if shutil.which("g++") is None:
        pytest.skip("needs g++")
    shim = [path.read_text() for path in sorted(SHIM.iterdir())]
    version = subprocess.run(["g++", "--version"], capture_output=True, text=True, check=True).stdout
    folder = CACHE / _digest(repr([shim, declarations(), version, _FLAGS, _CHECKS, STRICT]))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "properties.lock"):
        if not (folder / "properties.hpp").exists():
            (folder / "properties.hpp").write_text(declarations())
    return folder


def _shim_objects():
    objects = []
    for source in sorted(SHIM.glob("*.cpp")):
        objects.append(target := _folder() / f"{source.stem}.o")
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                compile_cpp(source.read_text(), "-O1", "-w", "-c", "-o", target.with_suffix(".draft"))
                target.with_suffix(".draft").replace(target)
    return objects


def _run(*arguments, code=None):
    result = subprocess.run(["g++", *map(str, arguments)], input=code, capture_output=True, text=True)
    if result.returncode:
        raise CompileError(result.stderr)


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]
