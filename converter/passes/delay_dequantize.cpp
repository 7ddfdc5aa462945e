// Keeps a tensor in bytes for as long as it is only moved or compared.
//
//   move(dequantize(b))       =>   dequantize(move(b))     views, Gather, Concat, Max pooling
//   clamp(dequantize(b))      =>   dequantize(clamp(b))    if bytes can stand for the bounds
//   quantize(dequantize(b))   =>   b                       if every byte comes back as it was
//
// The last may have a clamp in between. The parts of a Concat must share their quantisation
// parameters, or be constants that it holds, as a Pad's are. The change of sign that makes int8 of
// bytes moves and cancels too.
#include <algorithm>

#include "converter/ir/builder/quantized.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

constexpr Elementwise kNoClamp = {MapOp::Clamp, -HUGE_VALF, HUGE_VALF};

/// The bytes behind a float32 or an int8 tensor.
std::optional<Coded> as_decoded(Value x) {
  const Value bytes = as_signed_bytes(x);
  return bytes ? Coded{bytes, {1, kSignedZero}} : as_dequantized(x);
}

Value decode(Value bytes, const QuantParams& params, ElementType type) {
  if (!bytes) return {};
  return type == ElementType::F32 ? dequantize(bytes, params) : from_bytes(bytes, type);
}

/// The bytes that x is exactly, under the quantisation parameters of `like`.
Value bytes_like(Value x, const Coded& like) {
  if (const std::optional<Coded> coded = as_decoded(x)) {
    return coded->params == like.params ? coded->value : Value{};
  }
  const std::optional<double> fill = uniform_value(x);
  if (!fill) return {};
  const int byte = byte_of(static_cast<float>(*fill), like.params);
  if (number_of(byte, like.params) != *fill) return {};
  return broadcast_to(scalar_like(like.value, Dim(byte)), x.shape());
}

/// A Broadcast costs nothing, unless it repeats elements for a Reshape, as a Resize does.
bool moves_data(const Node& node) {
  const auto is_reshape = [](const Use& use) { return use.node->as<Reshape>() != nullptr; };
  return node.as<Reshape>() || node.as<Transpose>() || node.as<Slice>() || node.as<Gather>() ||
         node.as<Concat>() ||
         (node.as<Broadcast>() && std::ranges::all_of(node.output().uses(), is_reshape));
}

Value move_bytes(const Node& node) {
  std::vector<Value> inputs = node.inputs();
  const std::span data(inputs.data(), node.as<Concat>() ? inputs.size() : 1);
  std::optional<Coded> first;
  for (size_t i = 0; i < data.size() && !first; ++i) first = as_decoded(data[i]);
  if (!first) return {};
  for (Value& part : data) {
    part = bytes_like(part, *first);
    if (!part) return {};
  }
  const Value y = node.output();
  return decode(add_primitive(node.op(), inputs, {ElementType::U8, y.shape()}), first->params,
                y.element());
}

/// Where only a clamp needs the bytes, it goes before they are made, so that a layer can apply it.
Value clamp_bytes(Value bytes, int low, int high, bool is_only_use) {
  if (low == 0 && high == UINT8_MAX) return bytes;
  const std::optional<Coded> x = as_quantized(bytes);
  // A NaN becomes the zero.
  if (x && is_only_use && low <= x->params.zero && x->params.zero <= high) {
    return quantize(
        apply(MapOp::Clamp, x->value, number_of(low, x->params), number_of(high, x->params)),
        x->params);
  }
  return min(max(bytes, Dim(low)), Dim(high));
}

/// The bytes of clamp(x), if they are those behind x but for a clamp. They are rounded to the
/// parameters `result` if there are any, and must otherwise be exact under those of x.
Value clamped_bytes(Value x, const Elementwise& clamp, const std::optional<QuantParams>& result) {
  const std::optional<Coded> coded = as_dequantized(x);
  if (!coded || !(clamp.alpha <= clamp.beta)) return {};
  const QuantParams& to = result.value_or(coded->params);
  const int low = byte_of(clamp.alpha, to);
  const int high = byte_of(clamp.beta, to);
  for (int byte = 0; byte <= UINT8_MAX; ++byte) {
    const float number = std::clamp(number_of(byte, coded->params), clamp.alpha, clamp.beta);
    const int kept = std::clamp(byte, low, high);
    if (result ? byte_of(number, to) != kept : number != number_of(kept, to)) return {};
  }
  const bool is_only_use =
      has_one_use(x) && has_one_use(x.node->input(0)) && has_one_use(coded->value);
  return clamp_bytes(coded->value, low, high, is_only_use);
}

Value cancel_quantize(const Coded& y) {
  const Node* clamp = made_by(y.value, MapOp::Clamp);
  if (clamp == nullptr) return clamped_bytes(y.value, kNoClamp, y.params);
  if (!has_one_use(y.value)) return {};
  return clamped_bytes(clamp->input(0), *clamp->as<Elementwise>(), y.params);
}

Value cancel_signs(const Node& flip) {
  const Node* cast = made_by(flip.input(0), MapOp::Cast);
  const bool matches = cast != nullptr && flip.output().element() == ElementType::U8 &&
                       uniform_value(flip.input(1)) == kSignedZero;
  return matches ? as_signed_bytes(cast->input(0)) : Value{};
}

Value delay(Node& node) {
  if (moves_data(node)) return move_bytes(node);
  if (const std::optional<Coded> y = as_quantized(node.output())) return cancel_quantize(*y);
  if (made_by(node.output(), MapOp::Xor)) return cancel_signs(node);

  const std::optional<Coded> x = as_dequantized(node.input(0));
  if (!x) return {};
  Value bytes;
  if (const auto* pool = node.as<Pool>(); pool && pool->op == PoolOp::Max && is_native(node)) {
    bytes = max_pool_bytes(x->value, pool->window);
  } else if (made_by(node.output(), MapOp::Clamp)) {
    bytes = clamped_bytes(node.input(0), *node.as<Elementwise>(), std::nullopt);
  }
  return decode(bytes, x->params, ElementType::F32);
}

}  // namespace

int64_t delay_dequantize(Graph& graph) { return rewrite(graph, delay); }

}  // namespace nnplay::converter
