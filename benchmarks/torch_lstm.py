"""The thesis's LSTM for remaining life, on PyTorch's `nn.LSTM`."""

import time

import torch
from torch import nn


def training_rate(batch, window, sensors, seconds):
    """Windows a second, with dropout, clipping and Adam as in section 3.4.5."""
    lstm = nn.LSTM(sensors, 100)
    head = nn.Sequential(
        *(nn.Dropout(0.5), nn.Linear(100, 30), nn.ReLU(), nn.Dropout(0.1)),
        *(nn.Linear(30, 20), nn.ReLU(), nn.Linear(20, 1)),
    )
    weights = [*lstm.parameters(), *head.parameters()]
    optimiser = torch.optim.Adam(weights, 1e-3)
    windows, labels = torch.rand(window, batch, sensors), torch.rand(batch, 1)

    def update():
        optimiser.zero_grad()
        nn.functional.mse_loss(head(lstm(windows)[1][0][0]), labels).backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()

    for _ in range(10):
        update()
    started, updates = time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        update()
        updates += 1
    return batch * updates / (time.perf_counter() - started)
