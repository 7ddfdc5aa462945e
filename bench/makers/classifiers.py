"""The image classifiers among the benchmark models, and the small MLP."""

import dataclasses
import functools
from pathlib import Path

import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from timm.data import ImageNetInfo
from torch import nn

from makers.exporting import Maker, Recipe, export, spec
from makers.random_weights import TOLERANCE, require_sensitivity, stand_in_for_training

# By our name: torchvision's, and the repository with trained weights for it, if there is one.
_NETWORKS = {
    "resnet18": ("resnet18", "timm/resnet18.a1_in1k"),
    "resnet50": ("resnet50", "timm/resnet50.a1_in1k"),
    "resnext50": ("resnext50_32x4d", None),
    "convnext_tiny": ("convnext_tiny", None),
    "mobilenet_v2": ("mobilenet_v2", None),
    "mobilenet_v3_small": ("mobilenet_v3_small", None),
    "efficientnet_b0": ("efficientnet_b0", None),
    "squeezenet1_1": ("squeezenet1_1", None),
    "shufflenet_v2": ("shufflenet_v2_x1_0", None),
}
_IMAGE = spec([1, 3, 224, 224], -2.1, 2.6)  # pixels after ImageNet's normalisation
_OTHER_SHAPES = [(2, 3, 160, 192), (3, 3, 97, 131), (1, 3, 256, 320), (16, 3, 224, 224)]
_OTHER_SHAPES += [(1, 3, side, side) for side in (32, 64, 640)]


def _recipe(network: nn.Module, source: str, weights: str | None) -> Recipe:
    case = {
        "source": source,
        "weights": weights or "random",
        "task": "ImageNet classification",
        "tolerance": TOLERANCE,
        "inputs": {"input": _IMAGE},
    }
    return Recipe(network, case, ["logits"])


@functools.lru_cache(maxsize=1)
@torch.no_grad()
def _torchvision(name: str) -> Recipe:
    architecture, repository = _NETWORKS[name]
    torch.manual_seed(0)
    network = torchvision.models.get_model(architecture)
    if repository:
        network.load_state_dict(load_file(hf_hub_download(repository, "model.safetensors")))
    else:
        stand_in_for_training(network, _IMAGE)
        require_sensitivity(network, _IMAGE)
    return _recipe(network, f"torchvision.models.{architecture}", repository)


def _static(name: str, folder: Path) -> None:
    export(folder, _torchvision(name))


def _dynamic(name: str, dynamo: bool, folder: Path) -> None:
    recipe = _torchvision(name)
    shapes = {"x".join(map(str, shape)): {"input": shape} for shape in _OTHER_SHAPES}
    axes = {"input": {0: "batch", 2: "height", 3: "width"}, "logits": {0: "batch"}}
    case = recipe.case | {"shapes": shapes, "rows": []}
    recipe = dataclasses.replace(recipe, case=case, axes=axes, example=next(iter(shapes)))
    export(folder, recipe, dynamo)


def _timm_resnet18(folder: Path) -> None:
    repository = "timm/resnet18.a1_in1k"
    recipe = _recipe(timm.create_model(f"hf-hub:{repository}", pretrained=True), "timm", repository)
    recipe.case["rows"] = []
    export(folder, recipe)
    classes = ImageNetInfo()
    labels = (classes.index_to_description(index) for index in range(classes.num_classes()))
    (folder / "labels.txt").write_text("".join(f"{label}\n" for label in labels))


@torch.no_grad()
def _mlp(folder: Path) -> None:
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 4)
    )
    features = spec([1, 16], -1, 1)
    require_sensitivity(network, features)
    case = {
        "weights": "random",
        "task": "a 16-32-32-4 tanh MLP, where overhead is all the cost",
        "tolerance": TOLERANCE,
        "inputs": {"input": features},
    }
    export(folder, Recipe(network, case, ["output"]))


MAKERS: dict[str, Maker] = {"mlp": _mlp, "timm_resnet18": _timm_resnet18}
for _name in _NETWORKS:
    MAKERS[_name] = functools.partial(_static, _name)
    MAKERS[f"{_name}_dynamic"] = functools.partial(_dynamic, _name, False)
    MAKERS[f"{_name}_dynamo"] = functools.partial(_dynamic, _name, True)
