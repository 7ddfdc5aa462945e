"""What a conversion says of itself."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class OutputError(NamedTuple):
    """An output against that of the float32 program, over all the samples."""

    name: str
    error: float
    """The root mean square of the differences, over that of the float32 values: of the whole
    output, or of its worst part."""
    cosine: float


class LayerReport(NamedTuple):
    """A convolution or matrix product."""

    node: str
    type: str
    """As in "int8", "dynamic", "int16", "f32" or "f16 weights"."""
    reason: str
    """Why it does not compute in integers, if that was asked for."""
    error: float


@dataclass(frozen=True)
class CompactReport:
    """What compact types have saved and cost."""

    float_file_bytes: int
    samples: int
    seeded: bool
    """Whether the samples were made from a seed, for want of `calibration`."""
    outputs: tuple[OutputError, ...]
    layers: tuple[LayerReport, ...]
    """The largest error first."""
    worst_parts: dict[str, str]
    """For each output whose error is that of a part: which, as in "4 to 83 along axis 1"."""


@dataclass(frozen=True)
class ConvertSummary:
    onnx_nodes: int
    steps: int
    file_bytes: int
    weight_bytes: int
    arena_bytes: int
    """At the typical sizes of dynamic axes."""
    live_bytes: int
    """The largest sum of tensors alive at once, which no arena can beat."""
    rewrites: dict[str, int]
    """How many each pass made."""
    compact: CompactReport | None
    """If `precision`, `weights` or `quantize` asked for compact types."""
    notices: tuple[str, ...]


def read_summary(fields: dict[str, Any]) -> ConvertSummary:
    """From the extension's plain values."""
    if compact := fields["compact"]:
        compact["outputs"] = tuple(map(OutputError._make, compact["outputs"]))
        compact["layers"] = tuple(map(LayerReport._make, compact["layers"]))
        fields["compact"] = CompactReport(**compact)
    return ConvertSummary(**fields)
