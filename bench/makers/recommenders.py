"""The benchmark model that mostly looks up embeddings: a click predictor in DLRM's manner."""

import itertools
from pathlib import Path

import torch
from torch import Tensor, nn

from makers.exporting import Maker, Recipe, export, spec
from makers.random_weights import TOLERANCE

_BATCH = 128
_NUMBERS = 13
_TABLES = 26
_ROWS = 10_000
_WIDTH = 16


def _layers(*widths: int) -> nn.Sequential:
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(each for pair in pairs for each in (nn.Linear(*pair), nn.ReLU())))


class _Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(_ROWS, _WIDTH) for _ in range(_TABLES))
        self.bottom = _layers(_NUMBERS, 64, _WIDTH)
        self.pairs = torch.tril_indices(_TABLES + 1, _TABLES + 1, -1)
        self.top = nn.Sequential(_layers(_WIDTH + self.pairs.shape[1], 128, 64), nn.Linear(64, 1))

    def forward(self, numbers: Tensor, categories: Tensor) -> Tensor:
        dense = self.bottom(numbers)
        embedded = [table(categories[:, i]) for i, table in enumerate(self.tables)]
        features = torch.stack([dense, *embedded], 1)
        products = (features @ features.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return torch.sigmoid(self.top(torch.cat([dense, products], 1)))


@torch.no_grad()
def _recommender(folder: Path) -> None:
    torch.manual_seed(0)
    inputs = {
        "numbers": spec([_BATCH, _NUMBERS], 0, 4),
        "categories": spec([_BATCH, _TABLES], 0, _ROWS - 1, "int64"),
    }
    case = {"weights": "random", "task": "predicting clicks", "tolerance": TOLERANCE}
    export(folder, Recipe(_Recommender(), case | {"inputs": inputs}, ["clicks"]))


MAKERS: dict[str, Maker] = {"recommender": _recommender}
