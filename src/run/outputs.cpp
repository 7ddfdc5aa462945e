#include "src/run/outputs.h"

#include <algorithm>
#include <cstring>

#include "src/base/message.h"
#include "src/run/operand.h"

namespace nnplay::player {
namespace {

bool is_dense(const Tensor& tensor) {
  int64_t stride = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    if (tensor.extent[axis] > 1 && tensor.stride[axis] != stride) return tensor.elements() == 0;
    stride *= tensor.extent[axis];
  }
  return true;
}

bool has_fixed_shape(const nnp_port& port) {
  return (port.flags & NNP_PORT_RANK_VARIES) == 0 &&
         std::all_of(port.shape, port.shape + port.rank, [](int64_t size) { return size >= 0; });
}

nnp_tensor view_without_data(const nnp_port& port, const int64_t* shape) {
  int64_t bytes = nnp_type_size(port.type);
  for (uint32_t axis = 0; axis < port.rank; ++axis) bytes = checked_mul(bytes, shape[axis]);
  return {.struct_size = sizeof(nnp_tensor),
          .type = port.type,
          .byte_size = static_cast<uint64_t>(bytes),
          .rank = port.rank,
          .shape = shape};
}

void keep_last_axes(nnp_tensor& view, int64_t rank) {
  for (; view.rank > 0 && view.rank > rank && view.shape[0] == 1; --view.rank) ++view.shape;
  require(view.rank == rank, "an output may lack only leading axes of extent 1");
}

bool wanted(const nnp_buffer* buffer) { return buffer != nullptr && buffer->data != nullptr; }

}  // namespace

[[gnu::cold]] Outputs::Outputs(const Model& model)
    : model_(model), outputs_(model.outputs().size()), reaches_(outputs_.size()) {
  std::vector<uint32_t> used;
  for (const schema::Port* port : *model.program().outputs()) {
    const schema::Operand& value = *port->value();
    used.push_back(value.offset());
    if (port->rank_varies()) used.push_back(port->rank());
    for (uint32_t i = 0; i < value.rank(); ++i) {
      const schema::Axis& axis = *model.program().axes()->Get(value.first_axis() + i);
      used.insert(used.end(), {axis.extent(), axis.stride()});
    }
  }
  sizes_ = Snapshot(std::move(used));
}

const nnp_tensor* Outputs::get(uint32_t index) const {
  if (index >= outputs_.size() || known_ == Known::Nothing) return nullptr;
  if (known_ == Known::FixedShapes && !has_fixed_shape(model_.outputs()[index])) return nullptr;
  return &outputs_[index].view;
}

void Outputs::unbind() {
  hide();
  bound_ = false;
}

void Outputs::bind(std::span<const int64_t> registers, const Memories& memories) {
  require(!are_placed_, "the outputs' sizes must not change in the last segment");
  bound_ = false;
  for (uint32_t i = 0; i < outputs_.size(); ++i) {
    const nnp_port& port = model_.outputs()[i];
    const OperandScope scope = {model_.program(), registers, memories,
                                memories.size(Memories::kArena), !has_fixed_shape(port)};
    auto& [place, view] = outputs_[i];
    const schema::Port& table = *model_.program().outputs()->Get(i);
    place = resolve(*table.value(), scope);
    require(is_dense(place), "an output must be dense");
    for (uint32_t axis = 0; axis < port.rank; ++axis) {
      require(port.shape[axis] < 0 || port.shape[axis] == place.extent[axis],
              "an output must have its port's shape");
    }
    view = view_without_data(port, place.extent.data());
    if (table.rank_varies()) keep_last_axes(view, registers[table.rank()]);
  }
  sizes_.take(registers);
  bound_ = true;
}

void Outputs::publish(std::span<const int64_t> registers, const Memories& memories,
                      bool with_data) {
  if (!bound_ || !sizes_.matches(registers)) bind(registers, memories);
  for (auto& [place, view] : outputs_) {
    view.data = with_data ? memories.data(place.address.block) + place.address.offset : nullptr;
  }
  known_ = Known::Everything;
}

void Outputs::place(const nnp_run_options& options, const Segment& last,
                    std::span<const int64_t> registers, Memories& memories) {
  publish(registers, memories, /*with_data=*/false);
  std::ranges::copy(last.reaches(), reaches_.begin());
  for (const Output& output : outputs_) widen_reach(output.place, memories, reaches_);
  for (uint32_t i = 0; i < outputs_.size(); ++i) {
    const Tensor& tensor = outputs_[i].place;
    const auto [begin, end] = reaches_[i];
    if (tensor.address.block != memories.output_block(i) || begin != tensor.address.offset ||
        end - begin != outputs_[i].view.byte_size) {
      continue;
    }
    void* data = options.place_output(options.place_context, i);
    if (data == nullptr || reinterpret_cast<uintptr_t>(data) % size_of(tensor.type) != 0) continue;
    are_placed_ = memories.place_output(i, begin, data, end - begin) || are_placed_;
  }
  hide();
}

void Outputs::publish_fixed_shapes() {
  bound_ = false;
  for (uint32_t i = 0; i < outputs_.size(); ++i) {
    const nnp_port& port = model_.outputs()[i];
    if (has_fixed_shape(port)) outputs_[i].view = view_without_data(port, port.shape);
  }
  known_ = Known::FixedShapes;
}

void Outputs::copy_to(std::span<const nnp_buffer* const> buffers) const {
  for (size_t i = 0; i < buffers.size(); ++i) {
    const nnp_tensor& view = outputs_[i].view;
    if (!wanted(buffers[i]) || buffers[i]->byte_size >= view.byte_size) continue;
    throw Error(NNP_BUFFER_TOO_SMALL,
                formatted("output \"{}\" of shape {} needs {} bytes, but its buffer has {}",
                          {model_.outputs()[i].name, shape_text({view.shape, view.rank}),
                           view.byte_size, buffers[i]->byte_size}),
                view.byte_size);
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    const nnp_tensor& view = outputs_[i].view;
    if (wanted(buffers[i])) std::memmove(buffers[i]->data, view.data, view.byte_size);
  }
}

}  // namespace nnplay::player
