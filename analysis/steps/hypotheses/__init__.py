"""Scans over several signals, such as masses."""
