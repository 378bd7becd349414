"""`state-sac` and `student` in tuned PyTorch, at the quick preset: the peers for the small updates.

Sampling and each loss go through `torch.compile`, AdamW is fused, and images are channels-last.
"""

import copy
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from experiments.torch_agent import DEVICE, projection
from jaxgap.core.settings import Settings
from jaxgap.nets.bins import Bins

_STEPS = 2000  # In replay.


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    first = nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.ReLU()
    second = nn.Linear(hidden, hidden), nn.LayerNorm(hidden), nn.ReLU()
    return nn.Sequential(*first, *second, nn.Linear(hidden, outputs))


def _step(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward(inputs=[p for group in optimizer.param_groups for p in group["params"]])
    optimizer.step()


class Critic(nn.Module):
    def __init__(self, s: Settings, actions: int):
        super().__init__()
        self.projection = projection(s.state_size, s.feature_size)
        self.heads = nn.ModuleList(
            _mlp(s.feature_size + actions, s.hidden_size, s.critic_bins) for _ in range(2)
        )

    def forward(self, sensors: Tensor, action: Tensor) -> Tensor:
        x = torch.cat([self.projection(sensors), action], -1)
        return torch.stack([head(x) for head in self.heads])


class SensorAgent:
    """Its sensors are standardised already, which spares it a little of jaxgap's work."""

    def __init__(self, s: Settings, actions: int, compiled: bool = True):
        self.s, self.actions = s, actions
        bins = Bins(s.critic_bins, s.lowest_value, s.highest_value)
        self.centres, self.width = torch.tensor(bins.centres, device=DEVICE), bins.width
        self.critic = Critic(s, actions).to(DEVICE)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.actor = nn.Sequential(
            projection(s.state_size, s.feature_size),
            _mlp(s.feature_size, s.hidden_size, 2 * actions),
        ).to(DEVICE)
        self.log_alpha = torch.tensor(math.log(s.temperature), device=DEVICE, requires_grad=True)
        options = {"lr": s.learning_rate, "weight_decay": s.weight_decay, "fused": True}
        alpha = {"params": [self.log_alpha], "weight_decay": 0}
        self.critic_adam = torch.optim.AdamW(self.critic.parameters(), **options)
        self.actor_adam = torch.optim.AdamW([{"params": self.actor.parameters()}, alpha], **options)
        self.sensors = torch.randn(_STEPS, s.state_size, device=DEVICE)
        self.taken = 2 * torch.rand(_STEPS, actions, device=DEVICE) - 1
        self.rewards = torch.rand(_STEPS, device=DEVICE)
        self.pairs = [*self.target.parameters()], [*self.critic.parameters()]
        if compiled:
            for name in ("sample", "critic_loss", "actor_loss"):
                setattr(self, name, torch.compile(getattr(self, name), dynamic=False))

    def sample(self) -> tuple[Tensor, ...]:
        at = torch.randint(1, _STEPS, (self.s.batch_size,), device=DEVICE)
        return self.sensors[at - 1], self.taken[at], self.rewards[at], self.sensors[at]

    def soft_value(self, critic: Critic, sensors: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw = self.actor(sensors).chunk(2, -1)
        log_std, noise = -10 + 6 * (raw.tanh() + 1), torch.randn_like(mean)
        action = (mean + log_std.exp() * noise).tanh()
        gaussian = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
        log_prob = (gaussian - (1 - action**2 + 1e-6).log()).sum(-1)
        q = (critic(sensors, action).softmax(-1) * self.centres).sum(-1).mean(0)
        return q - self.log_alpha.detach().exp() * log_prob, log_prob

    def critic_loss(self, sensors: Tensor, action: Tensor, reward: Tensor, after: Tensor) -> Tensor:
        with torch.no_grad():
            y = reward + self.s.discount * self.soft_value(self.target, after)[0]
            y = y.clamp(self.centres[0], self.centres[-1])
            wanted = (-0.5 * ((self.centres - y[:, None]) / (0.75 * self.width)) ** 2).softmax(-1)
        return -(wanted * self.critic(sensors, action).log_softmax(-1)).sum((0, 2)).mean()

    def actor_loss(self, sensors: Tensor) -> Tensor:
        """The actor's loss plus the temperature's, which share no parameter."""
        value, log_prob = self.soft_value(self.critic, sensors)
        return (self.log_alpha.exp() * (self.actions - log_prob.detach()) - value).mean()

    def two_updates(self) -> None:
        for _ in range(2):
            batch = self.sample()
            _step(self.critic_adam, self.critic_loss(*batch))
        _step(self.actor_adam, self.actor_loss(batch[0]))
        with torch.no_grad():
            torch._foreach_lerp_(*self.pairs, self.s.critic_tau)


class StudentNetwork(nn.Module):
    def __init__(self, s: Settings, actions: int):
        super().__init__()
        side = s.image_size // 8
        self.first = nn.Conv2d(3 * s.frame_stack, 32, 4, 4)
        self.second = nn.Conv2d(32, 32, 2, 2)
        self.projection = projection(32 * side**2, s.feature_size)
        self.mlp = _mlp(s.feature_size, s.hidden_size, actions)
        self.readout = nn.Linear(s.feature_size, s.sensor_size)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """From uint8 (batch, frames, H, W, 3) to the action and the sensors."""
        stacks = frames.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)
        x = self.second(self.first(stacks / 255 - 0.5).relu()).relu()
        projected = self.projection(x.permute(0, 2, 3, 1).flatten(1))
        return self.mlp(projected).tanh(), self.readout(projected)


class Student:
    """Without augmentation. Its sensors are standardised already."""

    def __init__(self, s: Settings, actions: int, compiled: bool = True):
        self.s = s
        self.network = StudentNetwork(s, actions).to(DEVICE, memory_format=torch.channels_last)
        weights = [*self.network.parameters()]
        self.pairs = [p.detach().clone() for p in weights], weights
        self.adam = torch.optim.AdamW(
            weights, s.learning_rate, weight_decay=s.weight_decay, fused=True
        )
        shape = _STEPS, s.image_size, s.image_size, 3
        self.frames = torch.randint(256, shape, dtype=torch.uint8, device=DEVICE)
        self.taught = 2 * torch.rand(_STEPS, actions, device=DEVICE) - 1
        self.sensors = torch.randn(_STEPS, s.sensor_size, device=DEVICE)
        if compiled:
            for name in ("sample", "loss"):
                setattr(self, name, torch.compile(getattr(self, name), dynamic=False))

    def sample(self) -> tuple[Tensor, ...]:
        s = self.s
        at = torch.randint(s.frame_stack, _STEPS, (s.batch_size,), device=DEVICE)
        rows = at[:, None] + torch.arange(1 - s.frame_stack, 1, device=DEVICE)
        return self.frames[rows], self.taught[at], self.sensors[at]

    def loss(self, frames: Tensor, taught: Tensor, sensors: Tensor) -> Tensor:
        action, guess = self.network(frames)
        return F.mse_loss(action, taught) + self.s.sensor_weight * F.mse_loss(guess, sensors)

    def two_updates(self) -> None:
        for _ in range(2):
            _step(self.adam, self.loss(*self.sample()))
            with torch.no_grad():
                torch._foreach_lerp_(*self.pairs, 1e-3)
