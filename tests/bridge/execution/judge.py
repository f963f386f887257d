"""The invariants, judged from the broker's own records. Barcast's journal is asked only what its signals were."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.bridge.execution.stage import MAGIC, lots_of
from tests.standin.checks import DEAL, SLTP

_OUT, _REVERSING, _STOPPED = 1, 2, (4, 6)  # a deal's entries, and its reasons


class BreachError(AssertionError):
    def __init__(self, invariant, evidence):
        super().__init__(f"{invariant}: {evidence}")
        self.invariant = invariant


def require(holds, invariant, evidence):
    if not holds:
        raise BreachError(invariant, evidence)


class Target(NamedTuple):
    symbol: str
    sequence: int
    issued: int
    expiry: int | None
    lots: float
    stop: float


@dataclass
class Life:
    """One position, as its deals tell it."""

    symbol: str
    lots: float = 0.0
    foreign_spans: list = field(default_factory=list)  # [from, to] in ms: when it held someone else's lots
    has_our_deal: bool = False
    last_order: int = 0  # of Barcast's that entered it
    entries: set = field(default_factory=set)  # the signals whose orders went into it

    @property
    def is_foreign(self):
        return bool(self.foreign_spans) and self.foreign_spans[-1][1] == math.inf


class Judge:
    def __init__(self, stage):
        self._stage, self._standin = stage, stage.standin
        self.targets = list(map(Target._make, stage.rows(f"SELECT {', '.join(Target._fields)} FROM signals")))
        self.deals, self._origins = self._standin.deals(), self._standin.origins()
        self.lives, self.races = {}, 0
        self._orders_of, self._stopped = defaultdict(set), {}

    def check_history(self):
        """Raise if anything that has happened so far breaks an invariant."""
        for sent in self._standin.requests():
            if _is_entry(sent.request):
                require(sent.request["sl"] > 0, "without a stop", sent)
        for deal in self.deals:
            self._follow(deal, self.lives.setdefault(deal.position_id, Life(deal.symbol)))
        self._check_stop_changes()
        return self

    def check_rest(self):
        """Raise unless the account and the journal are where the latest signals want them."""
        latest = {target.symbol: target for target in sorted(self.targets, key=lambda target: target.sequence)}
        for position in self._standin.positions():
            if not self.lives[position.identifier].is_foreign:
                target, lots = latest[position.symbol], lots_of(position)
                require(position.sl > 0, "without a stop", position)
                require(lots * target.lots > 0, "orphaned", (position, target))
                require(abs(lots) <= abs(target.lots), "above its target", (position, target))
                require(lots * (position.sl - target.stop) > -1e-9, "stop not tightened", (position, target))
        true = {deal.ticket: lots_of(deal) for deal in self.deals if self.lives[deal.position_id].has_our_deal}
        journalled = dict(self._stage.rows("SELECT ticket, lots FROM fills"))
        require(journalled == true, "fill missing", set(journalled.items()) ^ set(true.items()))
        return self

    def _follow(self, deal, life):
        sent, before = self._origins.get(deal.order), life.lots
        life.lots = round(before + lots_of(deal), 8)
        if sent is None:
            if deal.entry != _OUT and not life.is_foreign:
                life.foreign_spans.append([deal.time_msc, math.inf])
            if deal.reason in _STOPPED:
                self._stopped |= dict.fromkeys(life.entries, deal.ticket)
            return
        life.has_our_deal = True
        require(deal.magic == MAGIC, "wrong magic number", deal)
        if life.is_foreign or (deal.entry != _OUT and not _is_entry(sent.request)):
            invariant = "foreign position touched" if life.is_foreign else "above its target"
            require(self._has_raced(sent, deal.symbol, deal.time_msc), invariant, (deal, sent))
            require(life.is_foreign or before * lots_of(deal) <= 0 or deal.order == life.last_order, "doubled", deal)
            self.races += 1
            if life.is_foreign and deal.entry == _REVERSING:  # all that is left is Barcast's, and its to manage
                life.foreign_spans[-1][1] = deal.time_msc
        elif _is_entry(sent.request):
            require(not before or deal.order == life.last_order, "doubled", deal)
            self._follow_entry(deal, life, sent)
        if deal.entry != _OUT:
            life.last_order = deal.order

    def _follow_entry(self, deal, life, sent):
        target = self._signal_behind(sent, lots_of(deal))
        orders = self._orders_of[target]
        require(deal.order in orders or target not in self._stopped, "stopped-out signal reopened", (deal, target))
        orders.add(deal.order)
        life.entries.add(target)
        held = [other for other in self.lives.values() if other.symbol == deal.symbol and other.lots]
        held = [other for other in held if not other.is_foreign]
        require(len(orders) == len(held) == len(life.entries) == 1, "doubled", (deal, target, held))
        require(abs(life.lots) <= abs(target.lots), "above its target", (deal, target))

    def _signal_behind(self, sent, lots):
        found = [
            target
            for target in self.targets
            if target.symbol == sent.request["symbol"] and target.lots * lots > 0
            if target.expiry and target.issued <= sent.server_time < target.expiry
        ]
        require(found, "above its target", f"no signal asked for {sent}")
        return found[-1]

    def _check_stop_changes(self):
        history = self._standin.position_history()
        for sent in self._standin.requests():
            if (request := sent.request)["action"] != SLTP:
                continue
            require(request["sl"] > 0, "without a stop", sent)
            before = [position for moment, held in history if moment < sent.utc for position in held]
            named = [position for position in before if position.ticket == request["position"]]
            if not named:
                continue
            side, life = lots_of(named[-1]), self.lives[named[-1].identifier]
            sent_msc = sent.server_time * 1000
            if any(start < sent_msc < end for start, end in life.foreign_spans):
                require(self._has_raced(sent, request["symbol"], sent_msc), "foreign position touched", sent)
            elif not life.foreign_spans:
                is_tighter = all(side * (request["sl"] - old.sl) > -1e-9 for old in named if old.sl)
                require(is_tighter, "stop loosened", (sent, named))

    def _has_raced(self, sent, symbol, landed_msc):
        """A netting server applies an order to whatever the symbol holds when it lands. No sender can prevent that,
        if someone else's deal came after the last that the terminal's list of positions could show."""
        unseen_from = (sent.server_time - self._standin.scenario.positions_lag_seconds) * 1000
        others = (deal for deal in self.deals if deal.symbol == symbol and deal.order not in self._origins)
        return self._stage.is_netting and any(unseen_from <= deal.time_msc <= landed_msc for deal in others)

    def counts(self):
        requests = self._standin.requests()
        ours = [deal for deal in self.deals if self.lives[deal.position_id].has_our_deal]
        return Counter(
            {
                "orders sent": len(requests),
                "orders spoilt": sum(bool(sent.fault) for sent in requests),
                "fills": len(ours),
                "stops hit": sum(deal.reason in _STOPPED for deal in ours),
                "netting races": self.races,
            }
        )


def _is_entry(request):
    return request["action"] == DEAL and not request["position"]
