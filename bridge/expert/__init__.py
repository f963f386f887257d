"""The expert advisor's MQL5 source, and its installer."""

EXPERT_VERSION: str = "1.01"  # what the EA writes as `version` in its heartbeat
