"""SVEA (Hansen et al., 2021): the critic also fits a strongly augmented view to the same target.

The actor and the target never see the strong augmentation.
"""

import jax

from jaxgap.agents.method import Batch, Method, View, Views, augmentation, weak_views
from jaxgap.agents.sac import Sac
from jaxgap.augment import to_float
from jaxgap.core.settings import Settings


def views(key: jax.Array, batch: Batch, settings: Settings) -> Views:
    weak_key, strong_key = jax.random.split(key)
    weak = weak_views(weak_key, batch, settings)
    seen = weak.critic[0].images
    strong = augmentation(settings.strong_augmentation, settings)(strong_key, to_float(seen))
    return weak._replace(critic=(View(seen, 0.5), View(strong, 0.5)))


METHOD = Method(Sac, views, settings={"augmentation": "shift"})
