"""One seeded schedule: five minutes of trading under faults, then calm, in which all must come right."""

import os
import random
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from bridge.live.instances import resume
from bridge.simulation.broker import RejectedError
from core.errors import BarcastError
from tests.bridge.execution.crashes import Disk, Fuse, Killed, mortal
from tests.bridge.execution.judge import BreachError, Judge, require
from tests.bridge.execution.stage import FILLINGS, LOTS, Stage, lots_of, scratch_root

# What the invariants assume of a broker. docs/live.md states the same bounds.
LATEST_FILL_SECONDS = 30
LONGEST_LAG_SECONDS = 15
RECOVERY_SECONDS = 240  # from the last fault until every position is right
REST_SECONDS = 600  # more, for a symbol whose quotes have twice hung or crashed the terminal

_STORM_SECONDS = 300
_CRASH, _CRASHED_LOTS = 0.006, 5.0  # 3% of the account: past Barcast's floor, and short of the EA's own daily cap
_USUAL_START = "2024-01-09 10:29:10"
_CLOCK_CHANGES = ("2024-03-10 08:56:10", "2024-11-03 08:56:10")  # at 09:00 the broker's goes on, or back, an hour
_UNKNOWN_ANSWERS = (10012, 10012, 10031, 10011, 10028, 10999, -1, -10005, "hang", "crash")
_REFUSALS = (10004, 10018, 10021, 10024, 10029, 10030, 10006, 10016, 10019, 10036, 10027)


def run_schedule(mode, account, seed, program=None, harms_storage=True):
    with TemporaryDirectory(dir=scratch_root()) as folder:
        return Schedule(Path(folder), mode, account, seed, program, harms_storage).run()


class Schedule:
    def __init__(self, folder, mode, account, seed, program=None, harms_storage=True):
        self.random = chance = random.Random(f"{mode} {account} {seed}")
        self.changes_clock = chance.random() < 0.1
        start = chance.choice(_CLOCK_CHANGES) if self.changes_clock else _USUAL_START
        symbols = ["BTCUSD"] if self.changes_clock else ["EURUSD", "GBPUSD"][: 1 + (chance.random() < 0.1)]
        self.stage = Stage(
            folder,
            mode,
            account,
            start,
            symbols,
            "M1",
            program,
            symbol_fields=dict.fromkeys(symbols, FILLINGS[chance.choice(list(FILLINGS))]),
            account_fields={"fifo_close": chance.random() < 0.2},
            positions_lag_seconds=chance.choice((0, 0, 2, LONGEST_LAG_SECONDS)),
            history_lag_seconds=chance.choice((0, 0, 2, LONGEST_LAG_SECONDS)),
            commission_per_lot=chance.choice((0, 3.5)),
            balance=100_000,
        )
        self.standin, self.fuse, self.counts = self.stage.standin, Fuse(), Counter()
        self._held_files, self._undo, self._revive_at, self._is_calm = set(), [], 0, False
        self._steps_since_start, self.disk = 0, Disk()
        self._is_breached, self._last_signal_before_latch = False, None
        faults = {
            self._kill_barcast: 4,
            self._time_out: 3,
            self._spoil_order: 3,
            self._fail_a_read: 1,
            self._disconnect: 0.7,
            self._jump_clock: 0.5,
            self._hold_file: 0.7,
            self._hit_stop: 2,
            self._trade_alongside: 2,
            self._meddle: 3,
        }
        if harms_storage:
            faults |= {self._fill_disk: 1, self._empty_journal: 0.7}
        if harms_storage and symbols == ["EURUSD"]:
            faults[self._breach_floor] = 2
            self.stage.settings["risk"]["drawdown"] = 2
        if program:
            faults |= {self._kill_expert: 4, self._tear_file: 1.5, self._switch_mode: 0.5}
        # Each schedule has only some kinds of fault, so that the rare meetings of two or three come often.
        self._faults = {fault: weight for fault, weight in faults.items() if chance.random() < 0.65} or faults

    def run(self):
        """Return counts of what happened, or raise `BreachError`."""
        with closing(self.stage), self.disk.installed(), mortal(self.fuse, lambda path: path.name in self._held_files):
            self._warm_up()
            self._storm()
            self._trade_again(self._calm())
            counts = Judge(self.stage).check_history().counts()
        kills = {f"Barcast killed {moment}": count for moment, count in self.fuse.blown.items()}
        if expert := self.stage.expert:
            kills |= {f"EA killed {moment}": count for moment, count in expert.fuse.blown.items()}
        return counts + self.counts + Counter(kills)

    def _warm_up(self):
        for seconds in (1, 1, 1, 1, *([20] * 4 if self.stage.expert else [])):  # a new EA waits a minute
            self._step(seconds)

    def _storm(self):
        chance, views, bar = self.random, self.stage.views, None
        end = self.standin.true_utc + _STORM_SECONDS
        while (now := self.standin.true_utc) < end:
            if bar != (bar := now // 60):
                views |= {symbol: chance.choice((1, -1, 0, views[symbol], *[-views[symbol]] * 2)) for symbol in views}
                self.stage.model.deviation = chance.choice((0.002, 0.003, 0.004))
                if chance.random() < 0.45:
                    self._ambush()
            if chance.random() < 0.35:
                [fault] = chance.choices(list(self._faults), self._faults.values())
                with suppress(RejectedError):
                    fault()
            if not self.standin.is_at_rest() and chance.random() < 0.25:  # the worst moment for any change
                with suppress(RejectedError):
                    chance.choice((self._hit_stop, self._meddle, self._kill_barcast))()
            for due in [due for due in self._undo if due[0] <= now]:
                self._undo.remove(due)
                due[1]()
            self._step(1 if self._steps_since_start < 5 else chance.choice((1, 2, 5, 10, 10, 10)))

    def _calm(self):
        """End the faults, see the positions come right, and return the deadline for that."""
        mends = (self._free_disk, self.stage.restore_journal)
        for _, undo in self._undo:
            if undo not in mends:
                undo()
        self.fuse.disarm()
        if self.stage.expert:
            self.stage.expert.fuse.disarm()
            self.stage.expert.common.clear_faults()
            if self.disk.is_full:
                self.stage.expert.common.refuse("*", None, "write")
        self.standin.clear_order_faults()
        self.standin.change(faults=[])
        self._is_calm, self._revive_at, deadline = True, 0, self.standin.true_utc + RECOVERY_SECONDS
        if sum(self.standin.events.count([effect, "symbol_info_tick"]) for effect in ("hang", "crash")) > 1:
            deadline += REST_SECONDS
        if self.standin.scenario.account_fields["fifo_close"]:  # an older position of theirs forbids a close
            self._close_foreign_positions()
        if self._is_breached:  # before the disk and the journal are mended
            self._await(self._check_floor_has_closed_all, deadline, needs_journal=False)
            deadline = max(deadline, self.standin.true_utc + RECOVERY_SECONDS)
        for mend in mends:
            mend()
        self._await(lambda: Judge(self.stage).check_history().check_rest(), deadline)
        if self._is_breached:
            self._check_latch_holds()
            deadline = max(deadline, self.standin.true_utc)
        return deadline

    def _check_floor_has_closed_all(self):
        lives = Judge(self.stage).check_history().lives
        held = [position for position in self.standin.positions() if not lives[position.identifier].is_foreign]
        require(self._last_signal_before_latch is not None and not held, "open below the floor", held)

    def _check_latch_holds(self):
        """Then the user takes the floor away and resumes."""
        self.stage.views["EURUSD"] = 1
        for _ in range(4):
            self._step(20)
        sql = "SELECT reason FROM signals WHERE expiry IS NOT NULL AND sequence > ?"
        require(not (entries := self.stage.column(sql, self._last_signal_before_latch)), "latch cleared", entries)
        self.stage.stop()
        del self.stage.settings["risk"]["drawdown"]
        resume(self.stage.home)

    def _trade_again(self, recovered_by):
        """Nothing may be left stuck: a fresh view must become a whole position."""
        self._close_foreign_positions()
        if self.changes_clock:
            self.stage.stopwatch.sleep(3600)  # an hour that the clock shows twice has no new bars
        deadline = max(self.standin.true_utc, recovered_by) + RECOVERY_SECONDS
        symbol = next(iter(self.stage.views))
        side = -1 if sum(map(lots_of, self.stage.ours(symbol))) > 0 else 1

        def holds_a_new_position():
            nonlocal side
            if "by hand" in self.stage.column("SELECT reason FROM signals WHERE symbol = ?", symbol)[-1]:
                side = -self.stage.column("SELECT view FROM signals WHERE symbol = ?", symbol)[-1]
            self.stage.views[symbol], held = side, self.stage.ours(symbol)
            require([lots_of(position) for position in held] == [side * LOTS], "stuck", held)
            Judge(self.stage).check_history().check_rest()

        self._await(holds_a_new_position, deadline)

    def _await(self, check, deadline, needs_journal=True):
        while True:
            self._step(10)
            try:
                require(self.standin.is_at_rest(), "stuck", "an order is still working")
                is_running = self.stage.runner and not self.stage.runner.health.problem
                require(is_running or not needs_journal, "stuck", "Barcast is not running")
                return check()
            except BreachError:
                if self.standin.true_utc >= deadline:
                    raise

    def _step(self, seconds):
        stage = self.stage
        stage.stopwatch.sleep(seconds)
        self._steps_since_start += 1  # the first few are short, or a start would outlast every late order
        try:
            if stage.runner is None and self.standin.true_utc >= self._revive_at:
                stage.launch()
                self._steps_since_start = 0
            if stage.runner:
                stage.runner.tick()
                health = stage.runner.health
                bugs = [text for text in (health.problem, *health.troubles.values()) if text.startswith("unexpected")]
                require(not bugs, "crashed", bugs)
                is_rewritten = stage.journal_copy and stage.home.journal.stat().st_size
                require(not is_rewritten, "lost journal started afresh", health)
                if health.latch and self._last_signal_before_latch is None:
                    [self._last_signal_before_latch] = stage.column("SELECT coalesce(max(sequence), 0) FROM signals")
                    self.standin.push_price("GBPUSD", _CRASH * self._is_breached)  # so that only the latch holds
                    self._is_breached = True
        except (Killed, BarcastError):  # the second stops a start, and whoever runs Barcast tries again
            stage.stop()
            self._revive_at = self.standin.true_utc + self.random.choice((0, 0, 0, 20, 90))
        if expert := stage.expert:
            if not expert.is_running and (self._is_calm or self.random.random() < 0.6):
                expert.restart()
            expert.tick()

    def _for_a_while(self, name, undo, seconds=(2, 10, 40, 80)):
        self.counts[name] += 1
        self._undo.append((self.standin.true_utc + self.random.choice(seconds), undo))

    def _kill_barcast(self):
        rare = ["commit", "signal file", *["order"] * (self.stage.mode == "direct")]
        self.fuse.arm(self.random.randrange(6), self.random.choice((rare, rare, rare[-1:], None)))

    def _kill_expert(self):
        rare = ["order", "emptying its memory", "writing its memory"]
        self.stage.expert.fuse.arm(self.random.randrange(8), self.random.choice((rare, rare, rare[:1], None)))

    def _ambush(self):
        """Let the next order fill unacknowledged, and perhaps kill its sender there. Chance alone seldom does both."""
        self.standin.clear_order_faults()
        self._time_out(fills=True)
        if self.random.random() < 0.4:
            fuse = self.stage.expert.fuse if self.stage.mode == "expert" else self.fuse
            fuse.arm(self.random.choice((0, 1, 1, 1)), ["order"])

    def _time_out(self, fills=False):
        chance = self.random
        self.standin.fail_order(
            "timeout",
            chance.choice(_UNKNOWN_ANSWERS),
            fills=fills or chance.random() < 0.6,
            after=chance.choice((0, 3, 12, LATEST_FILL_SECONDS, LATEST_FILL_SECONDS)),
            listed=chance.random() < 0.3,
        )

    def _spoil_order(self):
        chance = self.random
        effect = chance.choice(("refuse", "refuse", "placed", "partial", "partial", "split", "bare", "drop_stop"))
        code, times = (chance.choice(_REFUSALS), chance.choice((1, 2, 6))) if effect == "refuse" else (None, 1)
        after, fills = chance.choice((3, 20, 70)), chance.random() < 0.7
        self.standin.fail_order(effect, code, times=times, after=after, fills=fills)

    def _fail_a_read(self):
        function = self.random.choice(("positions_get", "orders_get", "history_deals_get", "symbol_info_tick"))
        self.standin.fail(function, self.random.choice(("none", "none", "hang", "crash")))
        self.counts["failed reads"] += 1

    def _disconnect(self):
        if self.standin.scenario.connected:
            self.standin.disconnect()
            self._for_a_while("disconnections", self.standin.reconnect)

    def _jump_clock(self):
        self.counts["clock jumps"] += 1
        if self.random.random() < 0.5:
            self.stage.stopwatch.pc_error = self.random.choice((-86400, -3600, -90, 90, 3600, 86400))
        else:
            self.stage.stopwatch.sleep(self.random.choice((20, 70)))  # the PC sleeps

    def _hold_file(self):
        name = self.random.choice(("bridge.beat", *(f"{symbol}_M1.signal" for symbol in self.stage.views)))
        self._held_files.add(name)
        self._for_a_while("sharing errors", lambda: self._held_files.discard(name))
        if self.stage.expert:
            common, pattern = self.stage.expert.common, self.random.choice(("*.signal", "*.beat", "*memory*", "*"))
            common.refuse(pattern, self.random.choice((1, 3, None)), self.random.choice(("read", "write", "any")))
            self._for_a_while("sharing errors", common.clear_faults)

    def _tear_file(self):
        """The EA writes a part of its memory, or meets a part of one of Barcast's files."""
        if self.random.random() < 0.5:
            self.stage.expert.common.tear("expert.memory*", self.random.random(), kills=self.random.random() < 0.7)
            self.counts["torn files"] += 1
        elif paths := sorted(
            path for path in self.stage.signal_folder.glob("*") if path.suffix in (".signal", ".beat")
        ):
            whole = (path := self.random.choice(paths)).read_bytes()
            os.truncate(path, self.random.randrange(len(whole) + 1))
            self._for_a_while("torn files", lambda: None)  # it is for Barcast and the EA to write it again

    def _fill_disk(self):
        if not self.disk.is_full:
            self.disk.is_full = True
            if self.stage.expert:
                self.stage.expert.common.refuse("*", None, "write")
            self._for_a_while("full disks", self._free_disk, (2, 40, 80, _STORM_SECONDS))

    def _free_disk(self):
        self.disk.is_full = False
        if self.stage.expert:
            self.stage.expert.common.clear_faults()

    def _empty_journal(self):
        if not self.stage.journal_copy:
            self.stage.empty_journal()
            self._for_a_while("emptied journals", self.stage.restore_journal, (10, 40, 80, _STORM_SECONDS))

    def _breach_floor(self):
        """With a position open, and often just as the disk or the journal fails. Chance alone seldom does both."""
        if not self._is_breached and self.stage.ours() and self.stage.runner and self.stage.runner.health.floors:
            if self.random.random() < 0.7:
                self.random.choice((self._fill_disk, self._empty_journal))()
            self.standin.open_position("GBPUSD", _CRASHED_LOTS)
            self.standin.push_price("GBPUSD", -_CRASH)
            self._is_breached = True
            self.counts["breached floors"] += 1

    def _switch_mode(self):
        self.counts["changes of mode"] += 1
        self.stage.stop()
        self.stage.mode = "direct" if self.stage.mode == "expert" else "expert"

    def _hit_stop(self):
        # A spike in the symbol that breaches the floor could undo that loss, or double it up to the EA's own cap.
        spared = "GBPUSD" * (self._breach_floor in self._faults)
        if held := [position for position in self.standin.positions() if position.symbol != spared]:
            position = self.random.choice(held)
            distance = position.price_open * (0.009 if position.type else -0.009)
            self.standin.push_price(position.symbol, round(distance, 2 if distance**2 > 1 else 5), seconds=1, after=1)

    def _trade_alongside(self):
        chance = self.random
        self.counts["trades by a person"] += 1
        if chance.random() < 0.5:
            self._close_foreign_positions()
        else:
            symbol, lots = chance.choice([*self.stage.views, "GBPUSD"]), chance.choice((0.1, -0.1, LOTS, -LOTS, 0.5))
            self.standin.open_position(symbol, lots, magic=chance.choice((0, 77)))

    def _meddle(self):
        standin, held = self.standin, [position for symbol in self.stage.views for position in self.stage.ours(symbol)]
        acts = (
            standin.remove_stop,
            standin.remove_stop,
            standin.close_position,
            lambda ticket: standin.close_position(ticket, 0.1),
            lambda ticket: standin.add_to_position(ticket, 0.1),
            standin.roll_over,
            lambda ticket: standin.withdraw(500),
        )
        if held:
            self.counts["changes by hand"] += 1
            self.random.choice(acts)(self.random.choice(held).ticket)

    def _close_foreign_positions(self):
        lives = Judge(self.stage).check_history().lives
        for position in self.standin.positions():
            if lives[position.identifier].is_foreign:
                self.standin.close_position(position.ticket)
