"""Every bound beside the measured gap."""

import math
from collections.abc import Sequence

from jaxgap.core.errors import JaxgapError
from jaxgap.core.policy import TrainingDraws
from jaxgap.core.settings import check_range
from jaxgap.envs import AnyEnv, Env, Game
from jaxgap.measure import pairs
from jaxgap.measure.discrete import TotalVariation
from jaxgap.measure.evaluate import Deviations, Returns
from jaxgap.measure.factors import Factors, Sensitivity
from jaxgap.measure.findings import Results
from jaxgap.measure.lipschitz import Lipschitz, ShiftedSecants
from jaxgap.measure.pairs import Measurement, Setup
from jaxgap.measure.theorems import Theorems, TrainingReplay, obstacle
from jaxgap.measure.tighter import EpisodeBounds, FirstOrder, Growth, Hybrid

SWITCH_POINTS, LINEARIZED_EPISODES = 10, 2


def check_env(env: AnyEnv) -> None:
    if isinstance(env, Game):
        raise env.refusal("it has no Jacobians, no Lipschitz constants and no bounds")
    if env.world.terminates or not all(map(math.isfinite, env.reward_range)):
        cause = "ends early" if env.world.terminates else "states no reward_range"
        raise JaxgapError(
            f"The bounds need a bounded reward over a fixed horizon, and {env.task} {cause}. Use "
            "evaluate, or bounds=false."
        )


def check_options(**options: int) -> None:
    for name, value in options.items():
        check_range(name, value, 1, 1000)


def bounds(
    setup: Setup,
    test_envs: Sequence[Env],
    training: TrainingDraws | None = None,
    switch_points: int = SWITCH_POINTS,
    linearized_episodes: int = LINEARIZED_EPISODES,
    progress: bool = False,
) -> Results:
    """All that `evaluate` measures, and the constants, theorems and tighter quantities."""
    constants = Lipschitz(linearized_episodes)
    replay = TrainingReplay(setup, training)
    reason = obstacle(setup)
    on_clean: list[Measurement] = [Returns(), constants, Growth(setup, constants), Sensitivity()]

    def on_shift() -> list[Measurement]:
        return [
            Returns(),
            Deviations(),
            EpisodeBounds(setup),
            TotalVariation(),
            Theorems(setup, constants, replay),
            FirstOrder(setup, constants),
            Hybrid(setup, switch_points),
            ShiftedSecants(),
            Factors(),
            Sensitivity(),
        ]

    results = pairs.run(
        setup, test_envs, on_clean if reason else [*on_clean, replay], on_shift, progress
    )
    if reason:
        results["clean"].notes.append(f"Theorems 1 to 5 do not apply: {reason}.")
    return results
