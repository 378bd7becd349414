"""Paired rollouts, deviations, Lipschitz constants and bounds on real episodes."""
