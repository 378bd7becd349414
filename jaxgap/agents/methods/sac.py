"""SAC (Haarnoja et al., 2018) on unaugmented pixels."""

from jaxgap.agents.method import Method
from jaxgap.agents.sac import Sac

METHOD = Method(Sac)
