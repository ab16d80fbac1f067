"""Executors, devices, the balancer and the dashboard page."""
