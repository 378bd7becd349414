"""DrQ and SVEA in PyTorch, at the reference preset: the peer for jaxgap's update times.

Replay is on the device in both forms. The tuned form adds channels-last tensors, fused Adam and
`torch.compile`, and on a GPU bfloat16 and one CUDA graph for two updates.
"""

import copy
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from jaxgap.core.settings import Settings

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_DEPTH, _CHANNELS = 11, 32


def _encoder(channels: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(channels, _CHANNELS, 3, 2)]
    for _ in range(_DEPTH - 1):
        layers += [nn.ReLU(inplace=True), nn.Conv2d(_CHANNELS, _CHANNELS, 3)]
    return nn.Sequential(*layers)


def projection(inputs: int, size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, size), nn.LayerNorm(size), nn.Tanh())


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    sizes = nn.Linear(inputs, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, outputs)
    return nn.Sequential(sizes[0], nn.ReLU(), sizes[1], nn.ReLU(), sizes[2])


def random_convolution(images: Tensor) -> Tensor:
    """Filters each stack (batch, channels, H, W) with its own 3x3 RGB kernel."""
    count, _, height, width = images.shape
    frames = images.reshape(count, -1, 3, height, width).transpose(0, 1).flatten(1, 2)
    kernels = torch.randn(3 * count, 3, 3, 3, device=images.device)
    filtered = F.conv2d(F.pad(frames, [1] * 4, "replicate"), kernels, groups=count)
    return filtered.unflatten(1, (count, 3)).transpose(0, 1).flatten(1, 2)


class Critic(nn.Module):
    def __init__(self, s: Settings, features: int, actions: int):
        super().__init__()
        self.encoder = _encoder(3 * s.frame_stack)
        self.projection = projection(features, s.feature_size)
        self.heads = nn.ModuleList(
            _mlp(s.feature_size + actions, s.hidden_size, 1) for _ in range(2)
        )

    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(images).permute(0, 2, 3, 1).flatten(1)

    def q(self, features: Tensor, action: Tensor) -> Tensor:
        x = torch.cat([self.projection(features), action], -1)
        return torch.stack([head(x)[:, 0] for head in self.heads]).float()


class Agent:
    """`two_updates` samples and learns twice; the actor and the targets move in the second."""

    def __init__(self, s: Settings, actions: int, tuned: bool, steps: int = 2000):
        self.s, self.actions = s, actions
        self.device = device = DEVICE
        self.layout = torch.channels_last if tuned else torch.contiguous_format
        self.half = tuned and device.type == "cuda"
        features = _CHANNELS * ((s.image_size - 1) // 2 - 2 * (_DEPTH - 1)) ** 2
        self.critic = Critic(s, features, actions).to(device, memory_format=self.layout)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.actor = nn.Sequential(
            projection(features, s.feature_size), _mlp(s.feature_size, s.hidden_size, 2 * actions)
        ).to(device)
        self.log_alpha = torch.tensor(math.log(s.temperature), device=device, requires_grad=True)
        self.groups = [*self.critic.parameters()], [*self.actor.parameters(), self.log_alpha]
        options = {"lr": s.learning_rate, "fused": tuned, "capturable": self.half}
        alpha = {"lr": s.temperature_learning_rate, "betas": (s.temperature_momentum, 0.999)}
        self.adams = (
            torch.optim.Adam(self.groups[0], **options),
            torch.optim.Adam(
                [{"params": self.groups[1][:-1]}, {"params": [self.log_alpha], **alpha}], **options
            ),
        )
        shape = steps, s.image_size, s.image_size, 3
        self.frames = torch.randint(256, shape, dtype=torch.uint8, device=device)
        self.taken = 2 * torch.rand(steps, actions, device=device) - 1
        self.rewards = torch.rand(steps, device=device)
        self.losses: list[Callable] = [self.sample, self.critic_loss, self.actor_loss]
        self.two_updates = self._two_updates
        if tuned:
            torch.backends.cudnn.benchmark = True
            self.losses = [torch.compile(loss, dynamic=False) for loss in self.losses]
        if self.half:
            self.two_updates = _captured(self._two_updates)

    def stacks(self, newest: Tensor) -> Tensor:
        """Randomly shifted stacks (batch, channels, H, W) in [0, 1], by one gather."""
        s, span = self.s, torch.arange(self.s.image_size, device=self.device)
        moves = torch.randint(
            -s.shift_pad, s.shift_pad + 1, (2, len(newest), 1), device=self.device
        )
        y, x = (span + moves).clamp(0, s.image_size - 1)
        rows = newest[:, None] + torch.arange(1 - s.frame_stack, 1, device=self.device)
        pixels = self.frames[rows[:, None, None], y[:, :, None, None], x[:, None, :, None]]
        return (pixels.flatten(3).permute(0, 3, 1, 2) / 255).contiguous(memory_format=self.layout)

    def sample(self) -> tuple[Tensor, ...]:
        s = self.s
        at = torch.randint(s.frame_stack, len(self.frames), (s.batch_size,), device=self.device)
        return self.stacks(at - 1), self.taken[at], self.rewards[at], self.stacks(at)

    def draw(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw = self.actor(features).float().chunk(2, -1)
        log_std, noise = -10 + 6 * (raw.tanh() + 1), torch.randn_like(mean)
        action = (mean + log_std.exp() * noise).tanh()
        gaussian = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
        return action, (gaussian - (1 - action**2 + 1e-6).log()).sum(-1)

    def critic_loss(self, obs: Tensor, action: Tensor, reward: Tensor, after: Tensor) -> Tensor:
        with torch.no_grad():
            drawn, log_prob = self.draw(self.critic.encode(after))
            value = self.target.q(self.target.encode(after), drawn).amin(0)
            y = reward + self.s.discount * (value - self.log_alpha.exp() * log_prob)
        if self.s.agent == "svea":
            obs = torch.cat([obs, random_convolution(obs).sigmoid()]).contiguous(
                memory_format=self.layout
            )
            action, y = torch.cat([action, action]), torch.cat([y, y])
        return (self.critic.q(self.critic.encode(obs), action) - y).square().sum(0).mean()

    def actor_loss(self, obs: Tensor) -> Tensor:
        """The actor's loss plus the temperature's, which share no parameter."""
        with torch.no_grad():
            features = self.critic.encode(obs)
        action, log_prob = self.draw(features)
        alpha = self.log_alpha.exp()
        loss = alpha.detach() * log_prob - self.critic.q(features, action).amin(0)
        return (loss + alpha * (self.actions - log_prob.detach())).mean()

    def _descend(self, index: int, *batch: Tensor) -> None:
        with torch.autocast(self.device.type, torch.bfloat16, self.half, cache_enabled=False):
            loss = self.losses[1 + index](*batch)
        self.adams[index].zero_grad()
        loss.backward(inputs=self.groups[index])
        self.adams[index].step()

    def _two_updates(self) -> None:
        for _ in range(2):
            batch = self.losses[0]()
            self._descend(0, *batch)
        self._descend(1, batch[0])
        s = self.s
        with torch.no_grad():
            for part, tau in (
                ("heads", s.critic_tau),
                ("encoder", s.encoder_tau),
                ("projection", s.encoder_tau),
            ):
                old, new = ([*getattr(n, part).parameters()] for n in (self.target, self.critic))
                torch._foreach_lerp_(old, new, tau)


def _captured(work: Callable[[], None]) -> Callable[[], None]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
    return graph.replay
