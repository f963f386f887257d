"""Moves the account to a signal's target, and reconciles orders whose outcome is unknown."""
