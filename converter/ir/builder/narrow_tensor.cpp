#include "converter/ir/builder/narrow_tensor.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/sequence_primitives.h"
#include "kernels/portable/conversions.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

void widen_halves(const Tensor& halves, float* to) {
  const bool brain = halves.type() == ElementType::BF16;
  for (int64_t i = 0; i < halves.count(); ++i) {
    const auto half = halves.at<uint16_t>(i);
    to[i] = brain ? nnp_from_bf16(half) : nnp_from_f16(half);
  }
}

/// How many codes in a row share one of the parameters, unless the last axis ends first.
int64_t shared_codes(const NarrowTensor& narrow, const Tensor& parameters, int64_t width) {
  if (parameters.shape().empty() || parameters.shape().back() == 1) return width;
  return narrow.blocks.axis + 1 == std::ssize(parameters.shape()) ? narrow.blocks.block : 1;
}

template <class Code>
void widen_codes(const NarrowTensor& narrow, float* to) {
  const Tensor& codes = narrow.codes;
  const auto* from = reinterpret_cast<const Code*>(codes.bytes().data());
  const int64_t width = codes.shape().empty() ? 1 : codes.shape().back();
  const int64_t piece = std::min(shared_codes(narrow, narrow.scales, width),
                                 shared_codes(narrow, narrow.zeros, width));
  for (int64_t i = 0; i < codes.count();) {
    const auto parameter = [&](const Tensor& parameters) {
      return parameters.at<float>(narrow.parameter_index(parameters, i));
    };
    const float scale = narrow.has_scales() ? parameter(narrow.scales) : 1;
    const float zero = narrow.has_zeros() ? parameter(narrow.zeros) : 0;
    for (const int64_t end = i + std::min(piece, width - i % width); i < end; ++i) {
      to[i] = (static_cast<float>(from[i]) - zero) * scale;
    }
  }
}

}  // namespace

NarrowTensor NarrowTensor::of(const Node& coded_weights) {
  const auto input = [&](int index) {
    return tensor_of(coded_weights.input(index)).value_or(Tensor());
  };
  return {input(CodedWeights::kCodes), input(CodedWeights::kScales), input(CodedWeights::kZeros),
          *coded_weights.as<CodedWeights>(), input(CodedWeights::kRowScales)};
}

Value NarrowTensor::add_to(Graph& graph) const {
  const std::vector<Value> inputs = {constant(graph, codes),
                                     has_scales() ? constant(graph, scales) : Value{},
                                     has_zeros() ? constant(graph, zeros) : Value{},
                                     has_words() ? constant(graph, row_scales) : Value{}};
  return graph.add_node(blocks, inputs, {{ElementType::F32, shape_of(codes.shape())}}).output();
}

int64_t NarrowTensor::parameter_index(const Tensor& parameters, int64_t code) const {
  int64_t index = 0;
  int64_t stride = 1;
  for (int axis = static_cast<int>(parameters.shape().size()) - 1; axis >= 0; --axis) {
    const int64_t position = code % codes.shape()[axis];
    code /= codes.shape()[axis];
    if (parameters.shape()[axis] == 1) continue;
    index += (parameters.shape()[axis] < codes.shape()[axis] ? position / blocks.block : position) *
             stride;
    stride *= parameters.shape()[axis];
  }
  return index;
}

std::optional<float> NarrowTensor::q_unit() const {
  if (codes.type() != ElementType::I8 || !has_scales()) return std::nullopt;
  for (int64_t i = 0; i < zeros.count(); ++i) {
    if (nnp_from_f16(nnp_to_f16(zeros.at<float>(i))) != zeros.at<float>(i)) return std::nullopt;
  }
  float largest = FLT_MIN;
  float least = INFINITY;
  for (int64_t i = 0; i < scales.count(); ++i) {
    const float size = std::abs(scales.at<float>(i));
    if (!std::isfinite(size)) return std::nullopt;
    largest = std::max(largest, size);
    if (size > 0) least = std::min(least, size);
  }
  // The largest comes to lie below 2^15, and a normal float16 is 2^-14 or more.
  const float unit = std::ldexp(1.0F, std::ilogb(largest) - 14);
  return unit >= FLT_MIN && least >= unit * 0x1p-14F ? std::optional(unit) : std::nullopt;
}

Tensor NarrowTensor::widened() const {
  const auto data = allocate_bytes(codes.count() * int64_t{sizeof(float)});
  auto* to = reinterpret_cast<float*>(data.get());
  if (is_float(codes.type())) {
    widen_halves(codes, to);
  } else {
    (has_words() ? widen_codes<int16_t> : widen_codes<int8_t>)(*this, to);
  }
  for (int64_t i = 0; has_words() && i < codes.count();) {
    const int64_t first = parameter_index(row_scales, i);
    for (int64_t k = 0; k < codes.shape().back(); ++k) to[i++] *= row_scales.at<float>(first + k);
  }
  return {ElementType::F32, codes.shape(), data.get(), data};
}

bool is_row_lookup(const Node& node) {
  const auto* gather = node.as<Gather>();
  if (gather == nullptr) return false;
  const Value table = node.input(0);
  const Value indices = node.input(1);
  const auto& [walked, indexed] = gather->indexing;
  if (table.rank() != 2 || indexed != std::vector{0} || walked.empty() || walked.back() != 1 ||
      node.output().extent(-1) != table.extent(1) || !indices.made_by<Broadcast>()) {
    return false;
  }
  const Value distinct = indices.node->input(0);
  return distinct.rank() < 2 || distinct.extent(-2) == 1;
}

bool takes_narrow(const Use& use) {
  const Node& node = *use.node;
  const Value weights = node.input(use.input);
  if (node.backend != schema::Backend::Native || weights.element() != ElementType::F32 ||
      !is_static(weights.shape()) || element_count(weights.shape()) == 0) {
    return false;
  }
  // Fewer columns than these fill so little of a panel that float32 is about as small, and faster.
  const auto enough = [](int64_t columns) { return columns > NNP_HALF_PANEL_WIDTH; };
  if (is_row_lookup(node)) return use.input == 0 && enough(weights.extent(0).value());
  if (const auto* conv = node.as<Conv>()) {
    return use.input == kWeights && enough(weights.extent(0).value() / conv->groups);
  }
  const bool multiplies = (node.as<MatMul>() && use.input == kWeights) ||
                          (node.as<Recurrent>() && use.input == Recurrent::kWeights);
  return multiplies && enough(weights.extent(-1).value());
}

}  // namespace nnplay::converter
