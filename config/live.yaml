# Barcast on a broker's account. Try it on a demo account first.
# Fill in the blanks, check this file with `barcast doctor live.yaml`, then start it with `barcast run live.yaml`.
# `alerts` and `dashboard` are not taken from paper.yaml. Add them here if you want them.

mode: expert              # the EA places the orders. `direct` sends them from Python, with no EA.

allow_real_money: false   # a real-money account needs true, here and in the EA's inputs

terminal:
  login:                  # the account's number
  server:                 # its server, as the terminal shows it

commission_per_lot:       # each way, in the account currency; 0 if the broker has none

markets:
  - EURUSD H1

model:
  name: blend
  members: [kronos-small, hidformer]

strategy: edge            # opens nothing until the model has shown that it can call direction

risk:
  risk_per_trade_percent: 0.25
  max_lots: 0.1
  max_open_positions: 3
  max_margin_percent: 20
  max_exposure_percent: 300   # net, in any one currency
  max_entries_per_hour: 10
  cooldown_bars: 3
  flat_before_weekend: 20:00  # on Friday, by the broker's clock
  daily_loss: 2               # percent of the whole account's equity. Reaching it closes all and halts.
  drawdown: 6                 # percent, likewise
