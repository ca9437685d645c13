"""The thesis's dual-encoder network and Algorithm 1 in plain eager PyTorch, as a speed baseline.

It follows the equations as printed: both tours are encoded from their coordinates at each step.
The environment is vectorised over the batch, and nothing is computed that is not used.
"""

import time

import torch
from torch import nn

WIDTH = 128


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(2, WIDTH)
        self.graph = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.wraps = nn.ModuleList(nn.LSTMCell(WIDTH, WIDTH) for _ in range(2))
        self.lstms = nn.ModuleList(nn.LSTM(WIDTH, WIDTH, batch_first=True) for _ in range(2))

    def forward(self, coords):
        edges = torch.cdist(coords, coords).square()
        scale = edges.sum(-1).rsqrt()
        edges = edges * scale[:, :, None] * scale[:, None, :]
        nodes = self.embed(coords)
        for layer in self.graph:
            nodes = nodes + torch.relu(edges @ layer(nodes))
        read = []
        for wrap, lstm, inputs in zip(self.wraps, self.lstms, (nodes, nodes.flip(1)), strict=True):
            hidden, cell = wrap(inputs[:, -1])
            read.append(lstm(inputs, (hidden[None], cell[None]))[0])
        return nodes, read, read[0][:, -1] + read[1][:, -1]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.current, self.best = Encoder(), Encoder()
        self.halves = nn.ModuleList(nn.Linear(WIDTH, WIDTH // 2) for _ in range(4))
        self.forwards, self.backwards = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.from_query, self.from_pick = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.keys = nn.Linear(WIDTH, WIDTH, bias=False)
        self.query = nn.Linear(WIDTH, WIDTH, bias=False)
        self.score = nn.Linear(WIDTH, 1, bias=False)
        self.no_pick = nn.Parameter(torch.zeros(WIDTH))
        self.value = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, coords, best_coords):
        rows, positions = torch.arange(len(coords)), torch.arange(coords.shape[1])
        nodes, read, tour = self.current(coords)
        best = self.best(best_coords)[2]
        stops = torch.tanh(self.forwards(read[0]) + self.backwards(read[1].flip(1)))
        keys = self.keys(stops)
        query = torch.cat([self.halves[0](tour), self.halves[1](best)], -1) + nodes.amax(1)
        picked, allowed = self.no_pick, positions < positions[-1]
        picks, log_prob, entropy = [], 0, 0
        for _ in range(2):
            query = torch.tanh(self.from_query(query) + self.from_pick(picked))
            scores = self.score(torch.tanh(keys + self.query(query)[:, None]))[..., 0]
            logits = (10 * torch.tanh(scores)).masked_fill(~allowed, -1e9)
            choice = torch.distributions.Categorical(logits=logits, validate_args=False)
            picks.append(choice.sample())
            if torch.is_grad_enabled():
                log_prob += choice.log_prob(picks[-1])
                entropy += choice.entropy()
            picked, allowed = stops[rows, picks[-1]], positions > picks[-1][:, None]
        if not torch.is_grad_enabled():
            return picks, None
        tours = torch.cat([self.halves[2](tour), self.halves[3](best)], -1)
        return picks, (log_prob, entropy, self.value(nodes.mean(1) + tours)[:, 0])


class Search:
    """A batch of random instances, held as coordinates in tour order."""

    def __init__(self, batch, nodes):
        self.coords = self.best = torch.rand(batch, nodes, 2)
        self.best_length = self.length()

    def length(self):
        return (self.coords - self.coords.roll(1, 1)).norm(dim=-1).sum(1)

    def step(self, network):
        (first, last), terms = network(self.coords, self.best)
        first, last, at = first[:, None], last[:, None], torch.arange(self.coords.shape[1])
        source = torch.where((at >= first) & (at <= last), first + last - at, at)
        self.coords = self.coords.gather(1, source[..., None].expand(-1, -1, 2))
        reward = (self.best_length - self.length()).clamp(min=0)
        self.best = torch.where(reward[:, None, None] > 0, self.coords, self.best)
        self.best_length = self.best_length - reward
        return reward.clamp(max=1), terms


def _rate(work, samples, seconds):
    work()
    calls, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        work()
        calls += 1
    return calls * samples / (time.perf_counter() - start)


def inference_rate(nodes, batch, seconds):
    network, search = Network(), Search(batch, nodes)
    with torch.inference_mode():
        return _rate(lambda: search.step(network), batch, seconds)


def training_rate(nodes, batch, window, seconds):
    network, search = Network(), Search(batch, nodes)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, weight_decay=1e-5)

    def update():
        rewards, terms = zip(*(search.step(network) for _ in range(window)), strict=True)
        log_prob, entropy, value = map(torch.stack, zip(*terms, strict=True))
        returns = list(rewards)
        for step in reversed(range(window - 1)):
            returns[step] = rewards[step] + 0.99 * returns[step + 1]
        returns = torch.stack(returns)
        errors = (returns - returns.mean()) / (returns.std() + 1e-6) - value
        actor = -(log_prob * errors.detach()).mean() - 0.0045 * window * entropy.mean()
        optimiser.zero_grad()
        (actor / 2 + 0.5 * errors.square().mean()).backward()
        optimiser.step()

    return _rate(update, batch * window, seconds)
