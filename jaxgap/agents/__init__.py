"""Learners, each written once, and the methods built on them."""

from jaxgap.agents.batch import Batch, Targets, Windows
from jaxgap.agents.context import Context
from jaxgap.agents.ddpg import Ddpg
from jaxgap.agents.dqn import Dqn
from jaxgap.agents.imitation import Imitation, student_views
from jaxgap.agents.method import (
    Adapter,
    Auxiliary,
    Method,
    Reward,
    Stage,
    View,
    Views,
    split_views,
    weak_views,
)
from jaxgap.agents.ppo import Ppo
from jaxgap.agents.sac import Sac
from jaxgap.agents.selectors import Feedback, Selector

__all__ = [
    "Adapter",
    "Auxiliary",
    "Batch",
    "Context",
    "Ddpg",
    "Dqn",
    "Feedback",
    "Imitation",
    "Method",
    "Ppo",
    "Reward",
    "Sac",
    "Selector",
    "Stage",
    "Targets",
    "View",
    "Views",
    "Windows",
    "split_views",
    "student_views",
    "weak_views",
]
