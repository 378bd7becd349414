"""Replay, collection, the training loop and what it stores."""
