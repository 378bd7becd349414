"""RAD (Laskin et al., 2020): random crops of a larger render in training, its centre in acting."""

from jaxgap.agents.method import Method
from jaxgap.agents.ppo import Ppo
from jaxgap.agents.sac import Sac
from jaxgap.core.settings import cropped

METHOD = Method(Sac, settings=cropped).on(Ppo, {"augmentation": "shift"})
