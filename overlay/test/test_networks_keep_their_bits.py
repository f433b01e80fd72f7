# Owner(s): ["module: linear algebra"]
"""Ordinary networks train bit for bit as they do without the batched routes."""

import math

import torch
from torch import nn
from torch.nn import functional as F
from torch.testing._internal.common_utils import (
    TestCase,
    instantiate_parametrized_tests,
    parametrize,
    run_tests,
)

from batched_linalg_utils import bits, policy, threads

WORDS, LENGTH, WIDTH, HEADS, CLASSES = 100, 32, 64, 4, 10


class WrittenOutBlock(nn.Module):
    """Causal attention from matmul, masked_fill and softmax, with rotary positions."""

    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.split, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    @staticmethod
    def rotate(x):
        angles = torch.arange(LENGTH)[:, None] * torch.logspace(0, -3, x.size(-1) // 2)
        a, b, cos, sin = x[..., ::2], x[..., 1::2], angles.cos(), angles.sin()
        return torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2)

    def forward(self, x):
        q, k, v = self.split(self.norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        scores = self.rotate(q) @ self.rotate(k).mT / math.sqrt(q.size(-1))
        future = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
        weights = scores.masked_fill(future, -math.inf).softmax(-1)
        x = x + self.merge((weights @ v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def language_model(block):
    layers = (nn.Embedding(WORDS, WIDTH), block(), block(), nn.Linear(WIDTH, WORDS))
    return nn.Sequential(*layers), *torch.randint(WORDS, (2, 16, LENGTH))


def transformer():
    return language_model(lambda: nn.TransformerEncoderLayer(WIDTH, HEADS, 256, batch_first=True))


def written_out_transformer():
    return language_model(WrittenOutBlock)


class ChannelGate(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.gate = nn.Sequential(nn.Linear(channels, 8), nn.ReLU(), nn.Linear(8, channels))

    def forward(self, x):
        return x * self.gate(x.mean((2, 3))).sigmoid()[..., None, None]


def cnn():
    def stage(inputs, outputs):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        return convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)

    model = nn.Sequential(
        *(*stage(3, 16), *stage(16, 32), *stage(32, 32), ChannelGate(32)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(32, CLASSES)),
    )
    return model, torch.randn(32, 3, 32, 32), torch.randint(CLASSES, (32,))


def train(network):
    torch.manual_seed(0)
    model, x, labels = network()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for _ in range(4):
        optimizer.zero_grad()
        F.cross_entropy(model(x).flatten(0, -2), labels.flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return model.state_dict()


def calls_taken():
    counts = torch.ops.batched_linalg.route_counts()
    return sum(count for key, count in counts.items() if not key.endswith(".stock"))


class TestNetworks(TestCase):
    @parametrize("count", [1, 2])
    @parametrize(
        "network", [transformer, written_out_transformer, cnn], name_fn=lambda f: f.__name__
    )
    def test_training(self, network, count):
        with threads(count):
            with policy("stock"):
                expected = train(network)
            before = calls_taken()
            with policy("auto"):
                state = train(network)
        self.assertGreater(calls_taken(), before)
        changed = [name for name in state if not bits(state[name]).equal(bits(expected[name]))]
        self.assertEqual(changed, [])


instantiate_parametrized_tests(TestNetworks)

if __name__ == "__main__":
    run_tests()
