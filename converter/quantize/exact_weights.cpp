// Finds again the narrow form that float32 constants came from.
#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "converter/backend/evaluate.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/builder/narrow_tensor.h"
#include "converter/passes/passes.h"
#include "converter/quantize/weights.h"

namespace nnplay::converter {
namespace {

/// Below this, the step that widens them takes nearly as much of the file as is saved.
constexpr int64_t kFewestElements = 256;

bool is_bfloat16(float value) {
  return !std::isnan(value) && (std::bit_cast<uint32_t>(value) & 0xffff) == 0;
}

bool is_float16(float value) {
  constexpr float kLargest = 65504;
  constexpr int kLowestExponent = -14;
  constexpr int kFractionBits = 10;
  const float size = std::abs(value);
  if (!(size <= kLargest)) return false;
  const float units = std::ldexp(size, kFractionBits - std::max(std::ilogb(size), kLowestExponent));
  return units == std::floor(units);
}

bool holds_for_all(const Tensor& tensor, bool (*holds)(float)) {
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (!holds(tensor.at<float>(i))) return false;
  }
  return true;
}

/// As code - zero, for whole numbers that span no more than a byte.
std::optional<NarrowTensor> as_bytes(const Tensor& tensor) {
  const auto is_whole = [](float x) {
    return x == std::floor(x) && std::abs(x) < 0x1p23F && !(x == 0 && std::signbit(x));
  };
  if (!holds_for_all(tensor, is_whole)) return std::nullopt;
  std::vector<int64_t> codes = tensor.integers();
  const auto [lowest, highest] = std::ranges::minmax(codes);
  if (highest - lowest > UINT8_MAX) return std::nullopt;
  NarrowTensor narrow;
  if (lowest < INT8_MIN || highest > INT8_MAX) {
    const int64_t zero = INT8_MIN - lowest;
    for (int64_t& code : codes) code += zero;
    narrow.zeros = Tensor::of_reals({static_cast<double>(zero)})
                       .reshaped(std::vector<int64_t>(tensor.shape().size(), 1));
  }
  narrow.codes = Tensor::of_integers(codes, ElementType::I8).reshaped(tensor.shape());
  return narrow;
}

std::optional<NarrowTensor> exact_form(const Tensor& tensor) {
  if (tensor.type() != ElementType::F32 || tensor.count() < kFewestElements) return std::nullopt;
  if (std::optional<NarrowTensor> bytes = as_bytes(tensor)) return bytes;
  const bool is_half = holds_for_all(tensor, is_float16);
  if (!is_half && !holds_for_all(tensor, is_bfloat16)) return std::nullopt;
  const ElementType type = is_half ? ElementType::F16 : ElementType::BF16;
  return NarrowTensor{.codes = cast_tensor(tensor, type)};
}

/// The float32 values, by a node that is not folded.
Value widened_in_each_run(Graph& graph, const NarrowTensor& narrow) {
  FusedMap chain{{{{MapOp::Cast}, ElementType::F32, {0}}}};
  if (narrow.has_zeros()) {
    chain.links.push_back({{MapOp::Affine, 1, -narrow.zeros.at<float>(0)}, ElementType::F32, {1}});
  }
  const Value codes = constant(graph, narrow.codes);
  return graph.add_node(std::move(chain), {codes}, {{ElementType::F32, codes.shape()}}).output();
}

/// The views that lead to `value`, of `start` instead.
Value viewed_alike(Value value, Value start) {
  if (!is_view(*value.node)) return start;
  return start.graph().copy_node(*value.node, {viewed_alike(value.node->input(0), start)}).output();
}

void narrow_graph(Graph& graph) {
  struct Known {
    std::optional<NarrowTensor> narrow;
    Value coded;
  };
  std::unordered_map<const Node*, Known> known;
  for (Node* node : graph.nodes()) {
    if (node->is_removed()) continue;
    for (const auto& subgraph : node->subgraphs) narrow_graph(*subgraph);
    // These need their constants at conversion, and another back end reads them once.
    if (is_view(*node) || node->as<CodedWeights>() || is_layer_at(*node, LayerPrecision::Int8) ||
        node->backend != schema::Backend::Native) {
      continue;
    }
    graph.cursor = {node, node->origins};
    for (int index = 0; index < std::ssize(node->inputs()); ++index) {
      const Value input = node->input(index);
      const Value start = input ? under_views(input) : Value{};
      const auto* wide = start.made_by<Constant>();
      if (wide == nullptr) continue;
      const auto [entry, is_new] = known.try_emplace(start.node);
      auto& [narrow, coded] = entry->second;
      if (is_new) narrow = exact_form(wide->tensor);
      if (!narrow) continue;
      const bool reads_codes =
          takes_narrow({node, index}) || (node->as<Gather>() && input == start);
      if (reads_codes && !coded) coded = narrow->add_to(graph);
      const Value source = reads_codes ? coded : widened_in_each_run(graph, *narrow);
      graph.update_edge({node, index}, viewed_alike(input, source));
      graph.prune(*input.node);
    }
  }
  graph.cursor = {&graph.sink(), {}};
}

}  // namespace

void narrow_exactly(Graph& graph) {
  narrow_graph(graph);
  decode_weights(graph);
}

}  // namespace nnplay::converter
