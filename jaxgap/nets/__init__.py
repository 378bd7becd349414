"""Flax modules. Parameters are float32; arithmetic runs in each module's `dtype`."""
