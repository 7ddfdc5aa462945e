#include "src/run/inputs.h"

#include <algorithm>
#include <cstring>

#include "schema/file_header.h"
#include "src/base/message.h"
#include "src/base/sized_struct.h"
#include "src/run/registers.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

/// Far more than any machine has, and small enough that a sum of two cannot overflow.
constexpr int64_t kMaxInputBytes = int64_t{1} << 61;

int64_t padded(int64_t bytes) { return divide_up(bytes, kAlignment) * kAlignment; }

/// As in "[batch, 3, 32..1280, ?]".
std::string expected_shape(const nnp_port& port) {
  std::string axes;
  for (uint32_t i = 0; i < port.rank; ++i) {
    const int64_t min = port.min_shape[i];
    const int64_t max = port.max_shape[i];
    const std::string_view name = port.axis_names[i];
    if (min == max) {
      append_item(axes, min);
    } else if (min == 0 && max == INT64_MAX) {
      append_item(axes, name.empty() ? "?" : name);
    } else {
      append_item(axes, formatted(max == INT64_MAX ? "{}{}{}.." : "{}{}{}..{}",
                                  {name, name.empty() ? "" : "=", min, max}));
    }
  }
  return formatted("[{}]", {axes});
}

[[noreturn]] void reject_count(std::span<const nnp_port> ports, size_t count) {
  std::string names;
  for (const nnp_port& port : ports) append_item(names, formatted("\"{}\"", {port.name}));
  fail(NNP_INVALID_INPUT, "expected {} input{} ({}), got {}",
       {ports.size(), ports.size() == 1 ? "" : "s", names, count});
}

[[noreturn]] void reject_shape(const nnp_port& port, const nnp_tensor& tensor) {
  const bool is_frame = port.pixels == NNP_PIXELS_NV12 || port.pixels == NNP_PIXELS_I420;
  fail(NNP_INVALID_INPUT, "input \"{}\": expected shape {}, got {}{}",
       {port.name, expected_shape(port),
        tensor.rank <= kMaxRank ? shape_text({tensor.shape, tensor.rank})
                                : formatted("{} axes", {tensor.rank}),
        is_frame ? "; frames of YUV are [batch, height * 3 / 2, width, 1]" : ""});
}

[[noreturn]] void reject_as_too_large(const nnp_port& port, const nnp_tensor& tensor) {
  fail(NNP_INVALID_INPUT, "input \"{}\": shape {} and its strides are too large to address",
       {port.name, shape_text({tensor.shape, tensor.rank})});
}

/// Returns the tensor's size in bytes when dense.
int64_t check_shape(const nnp_port& port, const nnp_tensor* tensor, int element_size) {
  if (tensor == nullptr) fail(NNP_INVALID_ARGUMENT, "input \"{}\" is null", {port.name});
  if (tensor->struct_size < sizeof(nnp_tensor)) {
    fail(NNP_INVALID_ARGUMENT, "input \"{}\": set struct_size to sizeof(nnp_tensor)", {port.name});
  }
  refuse_newer_fields(*tensor, "a tensor");
  if (tensor->shape == nullptr && tensor->rank > 0) {
    fail(NNP_INVALID_ARGUMENT, "input \"{}\": its shape is null", {port.name});
  }
  if (tensor->type != port.type) {
    fail(NNP_INVALID_INPUT, "input \"{}\": expected type {}, got {}",
         {port.name, nnp_type_name(port.type), nnp_type_name(tensor->type)});
  }
  if (tensor->rank != port.rank) reject_shape(port, *tensor);

  int64_t bytes = element_size;
  bool overflowed = false;
  for (uint32_t i = 0; i < port.rank; ++i) {
    const int64_t extent = tensor->shape[i];
    if (extent < port.min_shape[i] || extent > port.max_shape[i]) reject_shape(port, *tensor);
    overflowed |= __builtin_mul_overflow(bytes, extent, &bytes);
  }
  if (overflowed || bytes > kMaxInputBytes) reject_as_too_large(port, *tensor);
  return bytes;
}

struct Layout {
  /// From the lowest byte that the view reaches to the highest.
  int64_t span;
  bool dense;
};

/// Of a tensor that has strides and is not empty.
Layout layout_of(const nnp_port& port, const nnp_tensor& tensor, int element_size) {
  Layout layout = {element_size, true};
  int64_t dense_stride = element_size;
  for (uint32_t i = tensor.rank; i-- > 0;) {
    const int64_t extent = tensor.shape[i];
    const int64_t stride = tensor.byte_strides[i];
    if (extent == 1) continue;
    int64_t reach = 0;
    if (__builtin_mul_overflow(stride, extent - 1, &reach) || reach < -kMaxInputBytes ||
        std::abs(reach) > kMaxInputBytes - layout.span) {
      reject_as_too_large(port, tensor);
    }
    layout.span += std::abs(reach);
    layout.dense = layout.dense && stride == dense_stride;
    dense_stride *= extent;
  }
  return layout;
}

/// Checks the data of a tensor that is not empty, and returns whether it is dense.
bool check_data(const nnp_port& port, const nnp_tensor& tensor, int element_size, int64_t bytes) {
  if (tensor.data == nullptr) {
    fail(NNP_INVALID_ARGUMENT, "input \"{}\": its data is null", {port.name});
  }
  const Layout layout =
      tensor.byte_strides != nullptr ? layout_of(port, tensor, element_size) : Layout{bytes, true};
  if (tensor.byte_size < static_cast<uint64_t>(layout.span)) {
    fail(NNP_INVALID_INPUT, "input \"{}\": expected {} bytes for shape {}, got {}",
         {port.name, layout.span, shape_text({tensor.shape, tensor.rank}), tensor.byte_size});
  }
  return layout.dense;
}

/// Copies `count` pieces of `size` bytes that lie `stride` apart.
void copy_pieces(std::byte* to, const std::byte* from, int64_t count, int64_t stride,
                 int64_t size) {
  // With a size that the compiler knows, a piece is a load and a store rather than a call.
  const auto copy = [&](auto piece) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * piece, from + i * stride, piece);
  };
  switch (size) {
    case 1: return copy(std::integral_constant<int, 1>());
    case 3: return copy(std::integral_constant<int, 3>());  // RGB out of RGBA
    case 4: return copy(std::integral_constant<int, 4>());
    default: return copy(size);
  }
}

}  // namespace

void copy_strided(std::byte* to, const nnp_tensor& tensor) {
  const int64_t element_size = nnp_type_size(tensor.type);
  Loops<1> loops;
  for (uint32_t i = 0; i < tensor.rank; ++i) loops.push(tensor.shape[i], {tensor.byte_strides[i]});
  int64_t piece = element_size;
  Loops<1>::Loop inner = loops.pop();
  if (inner.stride[0] == element_size) {
    piece *= inner.extent;
    inner = loops.pop();
  }
  const auto* from = static_cast<const std::byte*>(tensor.data);
  loops.for_each(0, loops.trips(), [&](const Loops<1>::Offsets& offsets) {
    copy_pieces(to, from + offsets[0], inner.extent, inner.stride[0], piece);
    to += inner.extent * piece;
  });
}

int64_t check_tensor(const nnp_port& port, const nnp_tensor* tensor) {
  const auto element_size = static_cast<int>(nnp_type_size(port.type));
  const int64_t bytes = check_shape(port, tensor, element_size);
  if (bytes > 0) check_data(port, *tensor, element_size, bytes);
  return bytes;
}

[[gnu::cold]] Inputs::Inputs(const Model& model)
    : ports_(model.inputs()), first_size_register_(input_size_register(model.program(), 0)) {
  for (uint32_t input = 0; input < ports_.size(); ++input) {
    const schema::Port& port = *model.program().inputs()->Get(input);
    slots_.push_back({.element_size = size_of(port.type())});
    for (uint32_t axis = 0; axis < ports_[input].rank; ++axis) {
      if (ports_[input].shape[axis] >= 0) continue;
      dynamic_axes_.push_back({input, axis, port.shape()->Get(axis)->symbol()});
    }
  }
}

void Inputs::accept(InputList tensors, std::span<int64_t> registers, Memories& memories) {
  check_shapes(tensors, registers);
  bool any_staged = false;
  for (uint32_t i = 0; i < tensors.size(); ++i) {
    const nnp_tensor& tensor = *tensors[i];
    Slot& slot = slots_[i];
    slot.staged = slot.bytes > 0 &&
                  (!check_data(ports_[i], tensor, slot.element_size, slot.bytes) ||
                   (reinterpret_cast<uintptr_t>(tensor.data) & (slot.element_size - 1)) != 0 ||
                   memories.overlaps_writable(tensor.data, slot.bytes));
    any_staged |= slot.staged;
    memories.set_input(i, tensor.data, slot.bytes);
  }
  if (any_staged) stage(tensors, memories);
}

void Inputs::accept_shapes(InputList tensors, std::span<int64_t> registers, Memories& memories) {
  check_shapes(tensors, registers);
  for (uint32_t i = 0; i < tensors.size(); ++i) {
    slots_[i].staged = true;
    memories.set_input(i, nullptr, slots_[i].bytes);
  }
  reserve_staging(memories);
}

void Inputs::check_shapes(InputList tensors, std::span<int64_t> registers) {
  if (tensors.size() != ports_.size()) reject_count(ports_, tensors.size());
  for (uint32_t i = 0; i < tensors.size(); ++i) {
    slots_[i].bytes = check_shape(ports_[i], tensors[i], slots_[i].element_size);
    registers[first_size_register_ + i] = slots_[i].bytes;
  }
  if (!dynamic_axes_.empty()) set_symbols(tensors, registers);
}

void Inputs::set_symbols(InputList tensors, std::span<int64_t> registers) const {
  const auto extent = [&](const DynamicAxis& at) { return tensors[at.input]->shape[at.axis]; };
  for (const DynamicAxis& axis : dynamic_axes_) registers[axis.symbol] = extent(axis);
  // Where axes share a symbol, the last has set it.
  for (const DynamicAxis& axis : dynamic_axes_) {
    if (registers[axis.symbol] == extent(axis)) continue;
    const DynamicAxis& last =
        *std::find_if(dynamic_axes_.rbegin(), dynamic_axes_.rend(),
                      [&](const DynamicAxis& other) { return other.symbol == axis.symbol; });
    fail(NNP_INVALID_INPUT, "input \"{}\": expected {} on axis {}, as on axis {} of \"{}\", got {}",
         {ports_[last.input].name, extent(axis), last.axis, axis.axis, ports_[axis.input].name,
          extent(last)});
  }
}

void Inputs::reserve_staging(Memories& memories) const {
  int64_t total = 0;
  for (const Slot& slot : slots_) {
    if (slot.staged) total = std::min(total + padded(slot.bytes), kMaxInputBytes);
  }
  memories.reserve(Memories::kStaging, total, Memories::Contents::Discard);
}

void Inputs::stage(InputList tensors, Memories& memories) const {
  reserve_staging(memories);
  std::byte* next = memories.data(Memories::kStaging);
  for (uint32_t i = 0; i < tensors.size(); ++i) {
    const Slot& slot = slots_[i];
    if (!slot.staged) continue;
    if (tensors[i]->byte_strides != nullptr) {
      copy_strided(next, *tensors[i]);
    } else {
      std::memcpy(next, tensors[i]->data, slot.bytes);
    }
    memories.set_input(i, next, slot.bytes);
    next += padded(slot.bytes);
  }
}

}  // namespace nnplay::player
