"""Test sets: changes of appearance, pixels, dynamics, initial state and reward."""
