#include "src/run/states.h"

#include <algorithm>

#include "schema/fields.h"
#include "src/base/message.h"
#include "src/run/inputs.h"
#include "src/run/segment.h"

namespace nnplay::player {
namespace {

/// In bytes, of a dense tensor whose outermost axis is `outer`.
std::array<int64_t, kMaxRank> strides_of(const nnp_port& port, const int64_t* shape,
                                         uint32_t outer) {
  std::array<int64_t, kMaxRank> strides{};
  int64_t stride = nnp_type_size(port.type);
  for (uint32_t axis = port.rank; axis-- > 0;) {
    if (axis == outer) continue;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  strides[outer] = stride;
  return strides;
}

[[noreturn]] void reject_as_lost(const nnp_port& port) {
  fail(NNP_INVALID_ARGUMENT,
       "state \"{}\" was left half written by a run that failed; reset or restore it", {port.name});
}

}  // namespace

int64_t States::State::bytes() const {
  int64_t bytes = nnp_type_size(port.type);
  for (uint32_t axis = 0; axis < port.rank; ++axis) bytes = checked_mul(bytes, shape[axis]);
  return bytes;
}

[[gnu::cold]] States::States(const Model& model) : model_(model) {
  const auto& tables = items(model.program().states());
  for (uint32_t i = 0; i < tables.size(); ++i) {
    const nnp_port& port = model.states()[i];
    states_.push_back({port, *tables[i]});
    for (uint32_t axis = 0; axis < port.rank; ++axis) {
      if (port.shape[axis] >= 0) continue;
      dynamic_axes_.push_back({i, axis, tables[i]->port()->shape()->Get(axis)->symbol()});
    }
  }
  reset();
}

void States::reset() {
  for (State& state : states_) {
    std::copy_n(state.port.min_shape, state.port.rank, state.shape.begin());
    state.condition = Condition::Unfilled;
  }
  filled_ = any_lost_ = false;
}

void States::trim(Memories& memories) {
  for (const State& state : states_) {
    memories.shrink(state.block(), state.condition == Condition::Held ? state.bytes() : 0);
  }
}

void States::fill(Memories& memories) {
  for (State& state : states_) {
    if (state.condition != Condition::Unfilled) continue;
    const int64_t bytes = state.bytes();
    memories.reserve(state.block(), bytes, Memories::Contents::Keep);
    if (const schema::Operand* first = state.table.first()) {
      const int64_t offset = model_.program().registers()->Get(first->offset());
      require(offset >= 0 && bytes <= std::ssize(model_.weights()) - offset,
              "a state's first value must lie inside the weights");
      std::copy_n(model_.weights().data() + offset, bytes, memories.data(state.block()));
    } else {
      std::fill_n(memories.data(state.block()), bytes, std::byte{0});
    }
    state.condition = Condition::Held;
  }
  filled_ = true;
}

void States::take_shapes(std::span<const int64_t> registers, const Memories& memories) {
  try {
    for (const auto& [index, axis, symbol] : dynamic_axes_) {
      State& state = states_[index];
      state.shape[axis] = registers[symbol];
      require(state.port.min_shape[axis] <= state.shape[axis] &&
                  state.shape[axis] <= state.port.max_shape[axis],
              "a state must keep to its port's bounds");
    }
    for (const State& state : states_) {
      require(state.bytes() <= memories.size(state.block()), "a state must lie inside its memory");
    }
  } catch (const Error&) {
    reset();  // so that no impossible shape is ever read
    throw;
  }
}

void States::lose_those_written_by(const Segment& segment) {
  for (State& state : states_) {
    if (state.table.appended() || !segment.has_written(state.table.variable())) continue;
    state.condition = Condition::Lost;
    any_lost_ = true;
  }
}

void States::report_lost() const {
  reject_as_lost(std::ranges::find(states_, Condition::Lost, &State::condition)->port);
}

bool States::is_clock(const DynamicAxis& at) const {
  const nnp_port& port = states_[at.state].port;
  return bound(at) < INT64_MAX && std::count(port.shape, port.shape + port.rank, 0) > 0;
}

[[gnu::cold]] std::optional<States::Clock> States::clock() const {
  for (const DynamicAxis& at : dynamic_axes_) {
    const nnp_port& port = states_[at.state].port;
    if (is_clock(at)) return Clock{at.symbol, port.min_shape[at.axis], port.max_shape[at.axis]};
  }
  return std::nullopt;
}

bool States::grow_towards_bounds(std::span<const int64_t> registers) const {
  return std::ranges::any_of(dynamic_axes_, [&](const DynamicAxis& at) {
    return is_bounded_cache(at) && registers[at.symbol] > extent(at);
  });
}

bool States::skip_to_last_run(std::span<const int64_t> before, std::span<int64_t> registers) const {
  int64_t runs = INT64_MAX;
  for (const DynamicAxis& at : dynamic_axes_) {
    const int64_t now = before[at.symbol];
    const int64_t next = registers[at.symbol];
    // Only a damaged file gives a size beyond its port's.
    if (now < 0 || now > bound(at)) return false;
    if (is_bounded_cache(at) && next > now) runs = std::min(runs, (bound(at) - now) / (next - now));
  }
  if (runs == INT64_MAX || runs < 2) return false;
  for (const DynamicAxis& at : dynamic_axes_) {
    const int64_t now = before[at.symbol];
    int64_t& value = registers[at.symbol];
    value = is_bounded_cache(at) && value > now ? now + (runs - 1) * (value - now) : now;
  }
  return true;
}

const int64_t* States::shape(uint32_t index) const {
  return index < states_.size() ? states_[index].shape.data() : nullptr;
}

States::State& States::checked(uint32_t index) {
  if (index >= states_.size()) {
    fail(NNP_INVALID_ARGUMENT, "there is no state {}: the model has {}", {index, states_.size()});
  }
  return states_[index];
}

void States::read(uint32_t index, void* data, uint64_t byte_size, Memories& memories) {
  const State& state = checked(index);
  const nnp_port& port = state.port;
  if (state.condition == Condition::Lost) reject_as_lost(port);
  const auto bytes = static_cast<uint64_t>(state.bytes());
  if (byte_size < bytes) {
    throw Error(
        NNP_BUFFER_TOO_SMALL,
        formatted("state \"{}\" of shape {} needs {} bytes, but its buffer has {}",
                  {port.name, shape_text({state.shape.data(), port.rank}), bytes, byte_size}),
        bytes);
  }
  if (bytes == 0) return;
  if (data == nullptr) fail(NNP_INVALID_ARGUMENT, "the argument `data` is null");
  fill(memories);
  const Extents strides = strides_of(port, state.shape.data(), state.table.outer_axis());
  copy_strided(static_cast<std::byte*>(data), {.type = port.type,
                                               .data = memories.data(state.block()),
                                               .rank = port.rank,
                                               .shape = state.shape.data(),
                                               .byte_strides = strides.data()});
}

void States::restore(uint32_t index, const nnp_tensor* value, Memories& memories) {
  State& state = checked(index);
  const nnp_port& port = state.port;
  const int64_t bytes = check_tensor(port, value);
  memories.reserve(state.block(), bytes, Memories::Contents::Keep);

  Extents shape{};
  std::copy_n(value->shape, port.rank, shape.begin());
  state.shape = shape;
  state.condition = Condition::Held;
  any_lost_ = std::ranges::count(states_, Condition::Lost, &State::condition) > 0;
  if (bytes == 0) return;

  Extents strides = strides_of(port, shape.data(), 0);
  if (value->byte_strides != nullptr) std::copy_n(value->byte_strides, port.rank, strides.begin());
  for (Extents* axes : {&shape, &strides}) {
    int64_t* outer = axes->data() + state.table.outer_axis();
    std::rotate(axes->data(), outer, outer + 1);
  }
  copy_strided(memories.data(state.block()), {.type = port.type,
                                              .data = value->data,
                                              .rank = port.rank,
                                              .shape = shape.data(),
                                              .byte_strides = strides.data()});
}

}  // namespace nnplay::player
