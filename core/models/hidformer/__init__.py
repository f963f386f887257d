"""Hidformer in NumPy: a time tower and a frequency tower read the last bars, and a decoder gives the whole horizon."""
