#include "converter/lower/narrow_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <unordered_map>

namespace nnplay::converter {
namespace {

/// Below this, the step that widens them takes nearly as much of the file as is saved.
constexpr int64_t kFewestBytes = 1024;

/// Weights in another buffer, to whose elements `offset` must be added.
struct Narrowed {
  int buffer;
  ElementType type;
  float offset;
};

std::optional<uint16_t> exact_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits & 0xffff) == 0 ? std::optional<uint16_t>(bits >> 16) : std::nullopt;
}

std::optional<uint16_t> exact_float16(float value) {
  constexpr float kLargest = 65504;
  constexpr int kLowestExponent = -14;
  constexpr int kFractionBits = 10;
  const float size = std::abs(value);
  if (!(size <= kLargest)) return std::nullopt;
  const int exponent = std::max(std::ilogb(size), kLowestExponent);
  const float units = std::ldexp(size, kFractionBits - exponent);
  if (units != std::floor(units)) return std::nullopt;
  // A normal number's leading bit, which is in `units`, adds the last 1 to the exponent's field.
  return (std::signbit(value) ? 0x8000 : 0) + ((exponent - kLowestExponent) << kFractionBits) +
         static_cast<int>(units);
}

std::vector<float> contents(const Buffer& buffer) {
  std::vector<float> values(buffer.bytes.value() / sizeof(float));
  if (buffer.fill) {
    buffer.fill(reinterpret_cast<std::byte*>(values.data()));
  } else {
    std::memcpy(values.data(), buffer.tensor.bytes().data(), buffer.tensor.bytes().size());
  }
  return values;
}

template <class T, class Encode>
std::optional<Tensor> encoded(const std::vector<float>& values, ElementType type, Encode encode) {
  std::vector<T> codes;
  for (const float value : values) {
    const std::optional<T> code = encode(value);
    if (!code) return std::nullopt;
    codes.push_back(*code);
  }
  return Tensor(type, {std::ssize(codes)}, codes.data());
}

std::optional<Narrowed> narrowed(Program& program, int buffer) {
  const std::vector<float> values = contents(program.buffers[buffer]);
  const float lowest = *std::min_element(values.begin(), values.end());
  std::optional<Tensor> tensor = encoded<uint8_t>(values, ElementType::U8, [&](float value) {
    const float steps = std::round(value - lowest);
    const bool exact = steps >= 0 && steps <= UINT8_MAX &&
                       std::bit_cast<uint32_t>(steps + lowest) == std::bit_cast<uint32_t>(value);
    return exact ? std::optional(static_cast<uint8_t>(steps)) : std::nullopt;
  });
  const float offset = tensor ? lowest : 0;
  if (!tensor) tensor = encoded<uint16_t>(values, ElementType::F16, exact_float16);
  if (!tensor) tensor = encoded<uint16_t>(values, ElementType::BF16, exact_bfloat16);
  if (!tensor) return std::nullopt;
  program.buffers.push_back(
      {.memory = Memory::Weights, .bytes = std::ssize(tensor->bytes()), .tensor = *tensor});
  return Narrowed{static_cast<int>(program.buffers.size()) - 1, tensor->type(), offset};
}

View in_new_buffer(Program& program, ElementType type, const Shape& shape) {
  program.buffers.push_back({.bytes = element_count(shape) * size_of(type)});
  return {static_cast<int>(program.buffers.size()) - 1, type, 0, shape,
          dense_strides(shape, row_major(static_cast<int>(shape.size())))};
}

Step widening(const View& from, float offset, const View& to, const Step& user) {
  using enum ElementType;
  schema::MapT map{.slots = 2};
  map.code.emplace_back(MapOp::Cast, from.type, F32, 1, 0, 0, 0, 0.0F, 0.0F);
  if (offset != 0) map.code.emplace_back(MapOp::Affine, F32, F32, 1, 1, 0, 0, 1.0F, offset);
  Step step{.reads = {from}, .writes = {to}, .origins = user.origins};
  step.operation.Set(std::move(map));
  return step;
}

}  // namespace

void narrow_weights(Program& program) {
  std::unordered_map<int, std::optional<Narrowed>> known;
  const auto narrow_form = [&](const View& view) -> std::optional<Narrowed> {
    if (!view || view.type != ElementType::F32) return std::nullopt;
    const Buffer& buffer = program.buffers[view.buffer];
    if (buffer.memory != Memory::Weights || buffer.bytes.value() < kFewestBytes)
      return std::nullopt;
    if (!known.contains(view.buffer)) known[view.buffer] = narrowed(program, view.buffer);
    return known[view.buffer];
  };

  for (Segment& segment : program.segments) {
    std::vector<Step> steps;
    for (Step& step : segment.steps) {
      std::optional<Step> after;
      for (View& read : step.reads) {
        // Another back end reads its weights once, from the file.
        if (step.backend != schema::Backend::Native) break;
        const std::optional<Narrowed> narrow = narrow_form(read);
        if (!narrow) continue;
        if (step.operation.AsGather() != nullptr) {
          // Of a table, only the rows that are looked up are widened.
          const View rows = in_new_buffer(program, narrow->type, step.writes[0].shape);
          after = widening(rows, narrow->offset, std::exchange(step.writes[0], rows), step);
          read.buffer = narrow->buffer;
          read.type = narrow->type;
          continue;
        }
        const Dim count = program.buffers[narrow->buffer].tensor.count();
        const View wide = in_new_buffer(program, ElementType::F32, {count});
        steps.push_back(
            widening({narrow->buffer, narrow->type, 0, {count}, {1}}, narrow->offset, wide, step));
        read.buffer = wide.buffer;
      }
      steps.push_back(std::move(step));
      if (after) steps.push_back(std::move(*after));
    }
    segment.steps = std::move(steps);
  }
}

}  // namespace nnplay::converter
