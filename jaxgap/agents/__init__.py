"""Learners, each written once, and the methods built on them."""

from jaxgap.agents.ddpg import Ddpg
from jaxgap.agents.method import (
    Auxiliary,
    Batch,
    Context,
    Method,
    View,
    Views,
    split_views,
    weak_views,
)
from jaxgap.agents.sac import Sac

__all__ = [
    "Auxiliary",
    "Batch",
    "Context",
    "Ddpg",
    "Method",
    "Sac",
    "View",
    "Views",
    "split_views",
    "weak_views",
]
