"""Kills Barcast or the EA just before or after a commit, a write to a file or an order."""

import errno
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

from pydantic import TypeAdapter

from bridge.journal.database import Database, JournalError
from core import files
from tests.mql5 import CommonFolder, Expert, Killed
from tests.standin.package import Package

_adapter = cache(TypeAdapter)  # building these is most of a start's cost, and there are many starts
_WRITES = {".signal": "signal file", ".beat": "heartbeat", ".control": "halt file", ".json": "health file"}
_WRITES |= {".owner": "owner file"}
_EXPERT_WRITES = {"create": "emptying", "write": "writing", "move": "renaming"}


class Fuse:
    """Counts the writes and sends of one side, and says at which to kill it."""

    def __init__(self):
        self.blown = Counter()
        self._left, self._kinds = None, None

    def arm(self, skip, kinds=None):
        """Kill at the next moment of one of `kinds` (by default any), after `skip` of them."""
        self._left, self._kinds = skip, kinds

    def disarm(self):
        self._left = None

    def blows(self, when, kind):
        if self._left is None or (self._kinds and kind not in self._kinds):
            return False
        self._left -= 1
        if self._left >= 0:
            return False
        self._left = None
        self.blown[f"{when} {kind}"] += 1
        return True


class Disk:
    """When it is full, no file can grow or be drafted. When it is read-only too, none can be written over."""

    is_full = is_read_only = False

    @contextmanager
    def installed(self):
        really_open, touch, query = Path.open, Path.touch, Database.query

        def refuse(is_refused):
            if is_refused and not MortalExpert.is_at_work:
                raise OSError(errno.ENOSPC, "No space left on device")

        def open_file(path, mode="r", *arguments, **keywords):
            is_barcasts = path.suffix == ".draft" or path.suffix in _WRITES
            if is_barcasts and "b" in mode and mode != "rb":
                refuse(self.is_read_only or (self.is_full and (mode == "wb" or not path.stat().st_size)))
            return really_open(path, mode, *arguments, **keywords)

        def touch_file(path):
            refuse(self.is_read_only)
            touch(path)

        def on_disk(run):
            def checked(database, sql, *values):
                if self.is_full and sql == "COMMIT" and database.path.name != ":memory:":
                    raise JournalError("Cannot use the journal: database or disk is full.")
                return run(database, sql, *values)

            return checked

        with (
            patch.object(Path, "open", open_file),
            patch.object(Path, "touch", touch_file),
            patch.object(Database, "query", on_disk(query)),
        ):
            yield self


class MortalExpert(Expert):
    is_at_work = False  # it shares the stand-in's package with Barcast, whose fuse must not count its orders

    def __init__(self, standin, common_files, program):
        self.fuse, self.common = Fuse(), CommonFolder(common_files)
        super().__init__(standin, self.common, program=program, DrawForecast=False)
        self.hook = self._pass

    def tick(self):
        MortalExpert.is_at_work = True
        try:
            super().tick()
        finally:
            MortalExpert.is_at_work = False

    def _pass(self, step):
        file = "its memory" if "memory" in step.name else "another file"
        if self.fuse.blows(step.when, "order" if step.what == "send" else f"{_EXPERT_WRITES[step.what]} {file}"):
            raise Killed


@contextmanager
def mortal(fuse, is_held=lambda path: False):
    """Raise `Killed` in Barcast where the fuse blows. No handler there sees it, so as with a real kill only what was
    committed or renamed is left. A file that `is_held` cannot be replaced, as on Windows."""
    commit, replace, order_send = Database.commit, Path.replace, Package.order_send

    def between_fuses(kind, act):
        if fuse.blows("before", kind):
            raise Killed
        result = act()
        if fuse.blows("after", kind):
            raise Killed
        return result

    def mortal_commit(database):
        is_writing = database._connection.in_transaction
        return between_fuses("commit", lambda: commit(database)) if is_writing else commit(database)

    def mortal_replace(draft, path):
        if MortalExpert.is_at_work:
            return replace(draft, path)
        if is_held(path):
            raise PermissionError(13, "The file is being used by another process")
        return between_fuses(_WRITES[path.suffix], lambda: replace(draft, path))

    def mortal_send(package, *arguments, **keywords):
        if MortalExpert.is_at_work:
            return order_send(package, *arguments, **keywords)
        return between_fuses("order", lambda: order_send(package, *arguments, **keywords))

    with ExitStack() as patches:
        patches.enter_context(patch.object(Database, "commit", mortal_commit))
        patches.enter_context(patch.object(Path, "replace", mortal_replace))
        patches.enter_context(patch.object(Package, "order_send", mortal_send))
        patches.enter_context(patch.object(files, "_REPLACE_PAUSES", (0, 0)))
        patches.enter_context(patch("bridge.journal.database.TypeAdapter", _adapter))
        yield
