// Rearranging and packing tensors, at conversion where they are constant.
#include <algorithm>
#include <cstring>

#include "converter/backend/lower/lowering.h"
#include "converter/backend/lower/panel_reader.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

/// A broadcast that would add more than this many elements to the file is left to a step.
constexpr int64_t kMostAddedElements = 4096;

Tensor dense_copy(const Tensor& tensor, const View& view) {
  const int64_t size = size_of(view.type);
  const std::vector<int64_t> shape = values_of(view.shape);
  const auto data = allocate_bytes(checked_count(shape) * size);
  const std::byte* from = tensor.bytes().data() + view.offset.value() * size;
  std::byte* to = data.get();
  // Two tables of offsets, each about the square root of the count.
  const std::vector<int64_t> inner = element_offsets(view, view.rank() / 2, view.rank());
  for (const int64_t outer : element_offsets(view, 0, view.rank() / 2)) {
    for (const int64_t offset : inner) {
      std::memcpy(to, from + (outer + offset) * size, size);
      to += size;
    }
  }
  return {view.type, shape, data.get(), data};
}

void pack_panels(const Tensor& tensor, const View& view, int batch_axes, const Room& room) {
  StridedMatrix matrix{.rows = element_offsets(view, batch_axes, view.rank() - 1),
                       .columns = view.shape.back().value(),
                       .column_stride = view.strides.back().value()};
  for (const int64_t offset : element_offsets(view, 0, batch_axes)) {
    matrix.first = view.offset.value() + offset;
    for (int64_t column = 0; column < matrix.columns; column += NNP_PANEL_WIDTH) {
      const int64_t width = nnp_panel_width(matrix.columns, column);
      std::byte* to = room(std::ssize(matrix.rows) * width * int64_t{sizeof(float)});
      copy_panel(tensor, matrix, column, width, reinterpret_cast<float*>(to));
    }
  }
}

}  // namespace

std::vector<int64_t> element_offsets(const View& view, int begin, int end) {
  std::vector<int64_t> offsets = {0};
  for (int axis = begin; axis < end; ++axis) {
    std::vector<int64_t> finer;
    finer.reserve(offsets.size() * view.shape[axis].value());
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < view.shape[axis].value(); ++i) {
        finer.push_back(offset + i * view.strides[axis].value());
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

bool Lowering::is_stored(const View& view) const {
  const Buffer& buffer = program_.buffers[view.buffer];
  return buffer.memory == Memory::Weights && view.offset.is_constant() && is_static(view.shape) &&
         is_static(view.strides) &&
         element_count(view.shape).value() <=
             buffer.bytes.value() / size_of(view.type) + kMostAddedElements;
}

const Tensor* Lowering::constant_under(const View& view) const {
  if (!is_stored(view)) return nullptr;
  if (is_narrow(view)) {
    const Narrow& narrow = narrow_.at(view.buffer);
    if (!narrow.wide) narrow.wide = narrow.tensor.widened();
    return &*narrow.wide;
  }
  const Buffer& buffer = program_.buffers[view.buffer];
  return buffer.fill ? nullptr : &buffer.tensor;
}

View Lowering::copied(const View& view, const Order& order) {
  if (const Tensor* tensor = constant_under(view)) {
    View result = add_constant(dense_copy(*tensor, transposed(view, order)));
    result.shape = view.shape;
    result.strides = dense_strides(view.shape, order);
    return result;
  }
  View result = allocate({view.type, view.shape}, order);
  copy(view, result);
  return result;
}

View Lowering::packed(const View& matrices, int batch_axes) {
  if (!matrices) return {};
  const Shape batch = part_of(matrices.shape, 0, batch_axes);
  const Dim k = element_count(part_of(matrices.shape, batch_axes, matrices.rank() - 1));
  const Dim& n = matrices.shape.back();
  const Dim size = k * ceil_div(n, NNP_HALF_PANEL_WIDTH) * NNP_HALF_PANEL_WIDTH;
  const TensorType type{ElementType::F32, joined(batch, {size})};

  const Tensor* tensor = constant_under(matrices);
  if (tensor == nullptr) {
    const View plain = with_shape(matrices, joined(batch, {k, n}));
    View result = allocate(type, row_major(batch_axes + 1));
    emit(schema::PackMatrixT{.layout = target_.layout}, {plain}, {result});
    return result;
  }

  std::vector<Packing>& packings = packings_[matrices.buffer];
  for (const Packing& packing : packings) {
    if (packing.matrices == matrices && packing.batch_axes == batch_axes) return packing.packed;
  }
  Buffer buffer{.memory = Memory::Weights};
  buffer.fill = [source = *tensor, matrices, batch_axes](const Room& room) {
    pack_panels(source, matrices, batch_axes, room);
  };
  packings.push_back(
      {matrices, batch_axes, add_buffer(std::move(buffer), type, row_major(batch_axes + 1))});
  return packings.back().packed;
}

Lowering::Transformed Lowering::transformed_weights(const Node& conv) {
  const auto chosen = stored_tiles_.find(&conv);
  if (chosen == stored_tiles_.end()) return {};
  const ConvSizes sizes = typical_sizes(conv);
  Transformed wanted{chosen->second, view(conv.input(kWeights)), {sizes.h.stride, sizes.w.stride}};
  std::vector<Transformed>& made = transformed_[wanted.weights.buffer];
  for (const Transformed& each : made) {
    if (each.tile == wanted.tile && each.weights == wanted.weights &&
        each.strides == wanted.strides) {
      return each;
    }
  }
  wanted.filters = winograd_filters(*this, wanted.weights, sizes, wanted.tile);
  return made.emplace_back(std::move(wanted));
}

}  // namespace nnplay::converter
