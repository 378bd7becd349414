"""Shared types, the registry and settings. Importing this package imports no JAX."""
