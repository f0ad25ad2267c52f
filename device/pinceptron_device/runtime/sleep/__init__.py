"""Runs a deployment that sleeps between decisions, for `deploy --every`."""
