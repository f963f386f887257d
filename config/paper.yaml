# Barcast on a paper account: live prices, simulated fills, and no order ever sent.
# Check this file with `barcast doctor paper.yaml`, then start it with `barcast run paper.yaml`.

markets:              # spell each symbol as Market Watch does, suffix and all
  - EURUSD H1
  # - {symbol: XAUUSD, timeframe: M15, hours: 09:00-22:00}

model:
  name: blend
  members: [kronos-small, hidformer]   # a download of 115 MB, once. Without this line it uses the shipped models.

strategy:
  name: follow        # the model's own view, proved or not. `edge` waits until it has proved itself.
  enter_edge: 0.25    # open when the median move, less sampling error and costs, is this many deviations

risk:
  risk_per_trade_percent: 0.5

paper:
  balance: 10000      # in the currency of the terminal's account

# commission_per_lot: 3.5   # each way. Left out, it is worth about 3.5 dollars for FX and metals, and 0 for the rest.
# spare_cores: 1            # leave a core to the terminal

dashboard:
  serve: true         # a live page for this machine alone, at http://127.0.0.1:8421/

# alerts:                   # test them with `barcast doctor paper.yaml --test-alerts`
#   urls: tgram://BOT_TOKEN/CHAT_ID   # or in the environment variable BARCAST_ALERT_URLS
#   summary_at: 08:00

terminal:             # left empty, Barcast uses the running terminal and its account
  # path: C:\Program Files\MetaTrader 5\terminal64.exe
  # login: 12345678   # a password, if needed, goes in the environment variable BARCAST_PASSWORD
  # server: MyBroker-Demo
  # wine:             # needed on Linux and macOS: a Windows Python that has the MetaTrader5 package
  #   python: C:\Python311\python.exe
  #   prefix: ~/.mt5
