"""The uniform policy, as the floor against which returns are read."""

from jaxgap.agents.method import Method

METHOD = Method(learner=None)
