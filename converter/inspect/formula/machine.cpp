#include "converter/inspect/formula/machine.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iterator>
#include <limits>
#include <utility>

#include "converter/base/error.h"
#include "kernels/portable/conversions.h"
#include "schema/register_code.h"

namespace nnplay::converter::formula {
namespace {

using schema::Memory;

/// The product of an extent, a size, an element's bytes and a rank fits in 64 bits.
constexpr int64_t kMostElements = int64_t{1} << 20;
constexpr int64_t kLargestSize = int64_t{1} << 31;
/// What a segment counts as, so that a loop ends long before the player stops checking it.
constexpr double kSegmentOperations = 20;

[[noreturn]] void reject_operands() {
  refuse("the operands of a step do not agree, so the file is damaged; convert the model again");
}

}  // namespace

int64_t count_of(const Extents& shape) {
  int64_t count = 1;
  int64_t without_zeros = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) reject_operands();
    if (extent > kMostElements / without_zeros) decline_as_too_large();
    count *= extent;
    without_zeros *= std::max<int64_t>(extent, 1);
  }
  return count;
}

Extents indices_of(int64_t position, const Extents& shape) {
  Extents indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 0) reject_operands();
    indices[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return indices;
}

int64_t Place::offset_of(const Extents& indices) const {
  int64_t at = offset;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    at += indices[axis] * strides.at(axis) * size_of(type);
  }
  return at;
}

Expression Values::at(const Extents& indices) const {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t index = axis < indices.size() ? indices[axis] : 0;
    if (index < 0 || index >= shape[axis]) reject_operands();
    position = position * shape[axis] + index;
  }
  return elements.at(position);
}

Expressions Values::row(int64_t number) const {
  const int64_t length = shape.empty() ? 1 : shape.back();
  if (number < 0 || (number + 1) * length > std::ssize(elements)) reject_operands();
  return {elements.begin() + number * length, elements.begin() + (number + 1) * length};
}

Machine::Machine(const schema::Program& program, std::span<const std::byte> weights,
                 Algebra& algebra)
    : program_(program),
      weights_(weights),
      algebra_(algebra),
      registers_(program.registers()->begin(), program.registers()->end()) {}

int64_t Machine::size(uint32_t index) const {
  const int64_t value = registers_.at(index);
  if (value < -kLargestSize || value > kLargestSize) decline_as_too_large();
  return value;
}

void Machine::enter(const schema::Segment& segment) {
  algebra_.spend(kSegmentOperations);
  for (const schema::RegisterInstruction* instruction : items(segment.code())) {
    algebra_.spend(1);
    bool overflowed = false;
    set_register(instruction->result(),
                 result_of(instruction->op(), registers_.at(instruction->x()),
                           registers_.at(instruction->y()), overflowed));
    if (overflowed) decline_as_too_large();
  }
}

uint32_t Machine::leave(const schema::Segment& segment) {
  const bool holds = registers_.at(segment.condition()) != 0;
  std::vector<std::pair<uint32_t, int64_t>> moved;
  for (const schema::Move* move : items(segment.moves())) {
    algebra_.spend(1);
    moved.emplace_back(move->to(), registers_.at(move->from()));
  }
  for (const auto& [index, value] : moved) set_register(index, value);
  return holds ? segment.next() : segment.otherwise();
}

Place Machine::place_of(const schema::Operand& operand) const {
  if (operand.memory() == Memory::None) return {};
  const bool has_blocks = operand.memory() != Memory::Weights && operand.memory() != Memory::Arena;
  Place place{.memory = operand.memory(),
              .block = has_blocks ? operand.block() : 0,
              .type = operand.type(),
              .offset = size(operand.offset())};
  for (uint32_t i = 0; i < operand.rank(); ++i) {
    const schema::Axis& axis = *program_.axes()->Get(operand.first_axis() + i);
    place.shape.push_back(size(axis.extent()));
    place.strides.push_back(place.shape.back() > 1 ? size(axis.stride()) : 0);
  }
  count_of(place.shape);
  return place;
}

template <class T>
T Machine::stored(int64_t offset) const {
  if (offset < 0 || offset + int64_t{sizeof(T)} > std::ssize(weights_)) reject_operands();
  T value;
  std::memcpy(&value, weights_.data() + offset, sizeof value);
  return value;
}

double Machine::weight(int64_t offset, ElementType type) const {
  switch (type) {
    using enum ElementType;
    case F32: return stored<float>(offset);
    case F64: return stored<double>(offset);
    case F16: return nnp_from_f16(stored<uint16_t>(offset));
    case BF16: return nnp_from_bf16(stored<uint16_t>(offset));
    case I8: return stored<int8_t>(offset);
    case I16: return stored<int16_t>(offset);
    case I32: return stored<int32_t>(offset);
    case I64: return static_cast<double>(stored<int64_t>(offset));
    case U16: return stored<uint16_t>(offset);
    case U32: return stored<uint32_t>(offset);
    case U64: return static_cast<double>(stored<uint64_t>(offset));
    default: return stored<uint8_t>(offset);
  }
}

Expression Machine::load_element(const Place& place, int64_t offset) {
  if (place.memory == Memory::Weights) {
    const double value = weight(offset, place.type);
    met_doubles_ |= is_integer(place.type) && std::abs(value) > 0x1p24;
    return algebra_.number(value);
  }
  const auto cell = cells_.find({place.memory, place.block, offset});
  if (cell == cells_.end() || cell->second.type != place.type) {
    refuse("reading bits as {} has no formula in real numbers", name_of(place.type));
  }
  return cell->second.value;
}

Values Machine::load(const Place& place) {
  Values values{.shape = place.shape};
  if (!place) return values;
  met_doubles_ |= place.type == ElementType::F64;
  const int64_t count = count_of(place.shape);
  algebra_.spend(static_cast<double>(count));
  for (int64_t i = 0; i < count; ++i) {
    values.elements.push_back(load_element(place, place.offset_of(indices_of(i, place.shape))));
  }
  return values;
}

void Machine::store(const Place& place, const Expressions& elements) {
  if (!place) return;
  if (count_of(place.shape) != std::ssize(elements)) reject_operands();
  algebra_.spend(static_cast<double>(elements.size()));
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    const int64_t offset = place.offset_of(indices_of(i, place.shape));
    const auto at = [&](int64_t byte) { return Address(place.memory, place.block, byte); };
    // No element is longer than a double.
    const auto end = cells_.lower_bound(at(offset + size_of(place.type)));
    for (auto cell = cells_.upper_bound(at(offset - int64_t{sizeof(double)})); cell != end;) {
      const bool overlaps = std::get<2>(cell->first) + size_of(cell->second.type) > offset;
      cell = overlaps ? cells_.erase(cell) : std::next(cell);
    }
    cells_.emplace(at(offset), Cell{place.type, elements[i]});
  }
}

}  // namespace nnplay::converter::formula
