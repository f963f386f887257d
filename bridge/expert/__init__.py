"""The expert advisor: its MQL5 source, its installer, and the files that it shares with Python."""

EXPERT_VERSION: str = "1.01"  # what the EA writes as `version` in its heartbeat
