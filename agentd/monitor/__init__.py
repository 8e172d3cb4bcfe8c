"""Watching a network: tail, top, Prometheus, Home Assistant, and the curves of a testbed."""
