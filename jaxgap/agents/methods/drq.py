"""DrQ (Kostrikov et al., 2021) as DMC-GB has it: one randomly shifted view of each observation."""

from jaxgap.agents.dqn import Dqn
from jaxgap.agents.method import Method
from jaxgap.agents.sac import Sac

METHOD = Method(Sac, settings={"augmentation": "shift"}).on(
    Dqn, {"augmentation": "shift+intensity"}
)
