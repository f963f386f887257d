# What `barcast demo` runs on. A file given with --settings changes only the keys that it names.
model: blend         # the shipped kronos-nano and hidformer

strategy:
  name: trend        # the shipped models call no direction, so they set only the stop and the size
  bars: 20           # the price's own move over this many bars picks the side

risk:
  risk_per_trade_percent: 0.5

paper:
  balance: 10000
