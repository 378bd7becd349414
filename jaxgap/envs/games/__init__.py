"""Games: stateful engines on the host, which can be played but not reparameterized."""

from jaxgap.envs.games.game import Game

__all__ = ["Game"]
