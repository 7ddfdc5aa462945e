// Mutates an ONNX model as a tree of protobuf fields, so that mutants get past the reader to the
// operators and the passes. The numbers are the fields' in onnx.proto.
#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "nnplay/converter.hpp"
#include "tests/fuzz/dice.h"

namespace nnplay::fuzz {
namespace {

using protozero::pbf_wire_type;

enum Kind {
  kText,
  kModel,
  kOpset,
  kFunction,
  kGraph,
  kNode,
  kAttribute,
  kTensor,
  kSparse,
  kValue,
  kType,
  kTensorType,
  kShape,
  kAxis,
  kIntegers
};

/// A field of a kind of message.
using Place = std::pair<Kind, uint32_t>;

/// What a field with a length holds.
Kind kind_at(Place place) {
  static const std::map<Place, Kind> kinds = {
      {{kModel, 7}, kGraph},       {{kModel, 8}, kOpset},     {{kModel, 25}, kFunction},
      {{kFunction, 7}, kNode},     {{kFunction, 9}, kOpset},  {{kFunction, 11}, kAttribute},
      {{kGraph, 1}, kNode},        {{kGraph, 5}, kTensor},    {{kGraph, 11}, kValue},
      {{kGraph, 12}, kValue},      {{kGraph, 15}, kSparse},   {{kNode, 5}, kAttribute},
      {{kAttribute, 5}, kTensor},  {{kAttribute, 6}, kGraph}, {{kAttribute, 8}, kIntegers},
      {{kAttribute, 22}, kSparse}, {{kTensor, 1}, kIntegers}, {{kTensor, 5}, kIntegers},
      {{kTensor, 7}, kIntegers},   {{kSparse, 1}, kTensor},   {{kSparse, 2}, kTensor},
      {{kValue, 2}, kType},        {{kType, 1}, kTensorType}, {{kTensorType, 2}, kShape},
      {{kShape, 1}, kAxis}};
  const auto entry = kinds.find(place);
  return entry == kinds.end() ? kText : entry->second;
}

constexpr Place kModelVersion = {kModel, 5};
constexpr Place kOpsetVersion = {kOpset, 2};
constexpr Place kNodeInput = {kNode, 1};
constexpr Place kNodeOutput = {kNode, 2};
constexpr Place kOpType = {kNode, 4};
constexpr Place kValueName = {kValue, 1};
constexpr Place kTensorExtent = {kTensor, 1};
constexpr Place kTensorElement = {kTensor, 2};
constexpr Place kTensorName = {kTensor, 8};
constexpr Place kRawData = {kTensor, 9};
constexpr Place kValueElement = {kTensorType, 1};
constexpr Place kAxisExtent = {kAxis, 1};
constexpr Place kAxisName = {kAxis, 2};

struct Field {
  Place place;
  pbf_wire_type wire = pbf_wire_type::length_delimited;
  int64_t number = 0;
  std::string text;
  std::vector<Field> fields;

  bool is_message() const {
    return wire == pbf_wire_type::length_delimited && kind_at(place) != kText;
  }
};
using Fields = std::vector<Field>;

Field integer_field(Place place, int64_t number) { return {place, pbf_wire_type::varint, number}; }

/// Packed integers become a field each, which protobuf takes for the same.
Fields parse(protozero::pbf_reader message, Kind kind, int depth = 0) {
  if (depth > 400) throw protozero::invalid_length_exception();
  Fields fields;
  while (message.next()) {
    Field field = {{kind, message.tag()}, message.wire_type()};
    if (field.wire == pbf_wire_type::varint) {
      field.number = message.get_int64();
    } else if (field.wire == pbf_wire_type::fixed32) {
      field.number = message.get_fixed32();
    } else if (field.wire == pbf_wire_type::fixed64) {
      field.number = message.get_sfixed64();
    } else if (kind_at(field.place) == kIntegers) {
      for (const int64_t number : message.get_packed_int64()) {
        fields.push_back(integer_field(field.place, number));
      }
      continue;
    } else if (field.is_message()) {
      field.fields = parse(message.get_message(), kind_at(field.place), depth + 1);
    } else {
      field.text = message.get_string();
    }
    fields.push_back(std::move(field));
  }
  return fields;
}

std::optional<Fields> parse_model(const uint8_t* data, size_t size) {
  try {
    return parse({reinterpret_cast<const char*>(data), size}, kModel);
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

std::string encode(const Fields& fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : fields) {
    const uint32_t tag = field.place.second;
    switch (field.wire) {
      case pbf_wire_type::varint: writer.add_int64(tag, field.number); break;
      case pbf_wire_type::fixed32: writer.add_fixed32(tag, field.number); break;
      case pbf_wire_type::fixed64: writer.add_sfixed64(tag, field.number); break;
      default: writer.add_string(tag, field.is_message() ? encode(field.fields) : field.text);
    }
  }
  return bytes;
}

/// Where a field is in a tree.
struct Spot {
  Fields* siblings;
  size_t index;

  Field& field() const { return (*siblings)[index]; }
  auto position() const { return siblings->begin() + static_cast<ptrdiff_t>(index); }
};

void list_spots(Fields& fields, std::vector<Spot>& spots) {
  for (size_t i = 0; i < fields.size(); ++i) {
    spots.push_back({&fields, i});
    list_spots(fields[i].fields, spots);
  }
}

template <class Test>
std::optional<Spot> pick_spot(Fields& tree, Dice& dice, const Test& test) {
  std::vector<Spot> spots;
  list_spots(tree, spots);
  std::erase_if(spots, [&](const Spot& spot) { return !test(spot.field()); });
  if (spots.empty()) return std::nullopt;
  return dice.pick(spots);
}

bool names_a_value(const Field& field) {
  const Place place = field.place;
  return place == kNodeInput || place == kNodeOutput || place == kValueName || place == kTensorName;
}

/// Gives a tensor as many bytes as its type and shape now ask for, by repeating those it has.
void refill(Fields& tensor) {
  constexpr double kMostBytes = 8192;
  double bytes = 1;
  for (const Field& field : tensor) {
    if (field.place == kTensorExtent) bytes *= static_cast<double>(field.number);
    if (field.place == kTensorElement) bytes *= nnp_type_size(static_cast<nnp_type>(field.number));
  }
  for (Field& field : tensor) {
    if (field.place != kRawData || !(bytes >= 0 && bytes <= kMostBytes)) continue;
    const auto size = static_cast<size_t>(bytes);
    while (!field.text.empty() && field.text.size() < size) field.text += field.text;
    field.text.resize(size);
  }
}

void vary_number(Field& field, Dice& dice) {
  if (field.wire == pbf_wire_type::fixed32) {
    const auto old = std::bit_cast<float>(static_cast<uint32_t>(field.number));
    field.number = std::bit_cast<uint32_t>(dice.real(old));
  } else if (field.place == kAxisExtent && dice.one_in(4)) {
    field = {.place = kAxisName, .text = "n"};
  } else if (field.place == kOpsetVersion || field.place == kTensorElement ||
             field.place == kValueElement) {
    field.number = static_cast<int64_t>(dice.below(28));
  } else {
    field.number = dice.integer(field.number);
  }
}

void vary_text(Field& field, Fields& model, Dice& dice) {
  static const OperatorCatalogue catalogue = operator_catalogue();
  if (field.place == kRawData) {
    dice.poke(field.text.data(), field.text.size());
  } else if (field.place == kOpType) {
    field.text = dice.pick(catalogue.operators).name;
  } else if (field.place == kAxisName) {
    field = integer_field(kAxisExtent, dice.integer(1));
  } else if (names_a_value(field)) {
    field.text = dice.one_in(6) ? "" : pick_spot(model, dice, names_a_value)->field().text;
  } else {
    const size_t size = field.text.size();
    field.text.resize(size + 24);
    field.text.resize(
        LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(field.text.data()), size, field.text.size()));
  }
}

/// Changes each extent of one size, or each element type of one kind, so that they still agree.
void vary_all_alike(Fields& model, Dice& dice) {
  const auto places = dice.one_in(3) ? std::pair(kValueElement, kTensorElement)
                                     : std::pair(kAxisExtent, kTensorExtent);
  const auto is_alike = [&](const Field& field) {
    return field.place == places.first || field.place == places.second;
  };
  const auto chosen = pick_spot(model, dice, is_alike);
  if (!chosen) return;
  const int64_t old = chosen->field().number;
  const int64_t number =
      places.first == kValueElement ? static_cast<int64_t>(dice.below(17)) : dice.integer(old);
  std::vector<Spot> spots;
  list_spots(model, spots);
  for (const Spot& spot : spots) {
    if (!is_alike(spot.field()) || spot.field().number != old) continue;
    spot.field().number = number;
    refill(*spot.siblings);
  }
}

void mutate(Fields& model, Dice& dice) {
  if (dice.one_in(8)) return vary_all_alike(model, dice);
  if (dice.one_in(20)) {  // the target's options
    std::erase_if(model, [](const Field& field) { return field.place == kModelVersion; });
    constexpr size_t kRanges[] = {10, 100, 10'000};
    const auto choices = static_cast<int64_t>(dice.below(dice.pick(kRanges)));
    return model.push_back(integer_field(kModelVersion, choices));
  }
  // Most of a model's fields are names, and most of its faults are in numbers.
  const bool numeric = dice.one_in(2);
  const auto spot = pick_spot(model, dice, [&](const Field& field) {
    if (!numeric) return true;
    return field.wire != pbf_wire_type::length_delimited || field.place == kRawData;
  });
  if (!spot) return;
  Field& field = spot->field();
  if (field.is_message() || dice.one_in(5)) {
    if (dice.one_in(2)) {
      spot->siblings->erase(spot->position());
    } else {
      spot->siblings->insert(spot->position(), dice.one_in(8) ? dice.below(14) : 1, Field(field));
    }
  } else if (field.wire == pbf_wire_type::length_delimited) {
    vary_text(field, model, dice);
  } else {
    vary_number(field, dice);
  }
  if (!dice.one_in(10)) refill(*spot->siblings);
}

/// Puts a field of `donor` beside or in place of one of its kind: an attribute, a node, a shape.
void graft(Fields& model, Fields& donor, Dice& dice) {
  const auto scion = pick_spot(donor, dice, [](const Field& field) {
    return field.place.first == kNode || field.place.first == kAttribute || field.is_message();
  });
  if (!scion) return;
  const Field& given = scion->field();
  const auto stock = pick_spot(
      model, dice, [&](const Field& field) { return field.place.first == given.place.first; });
  if (!stock) return;
  if (stock->field().place == given.place && dice.one_in(2)) {
    stock->field() = given;
  } else {
    stock->siblings->insert(stock->position(), given);
  }
}

/// 0 if it does not fit.
size_t store(const Fields& model, uint8_t* data, size_t max_size) {
  const std::string bytes = encode(model);
  if (bytes.size() > max_size) return 0;
  std::ranges::copy(bytes, data);
  return bytes.size();
}

}  // namespace
}  // namespace nnplay::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  using namespace nnplay::fuzz;
  Dice dice(seed);
  std::optional<Fields> model = parse_model(data, size);
  if (!model || dice.one_in(10)) return LLVMFuzzerMutate(data, size, max_size);
  do mutate(*model, dice);
  while (dice.one_in(3));
  return store(*model, data, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size,
                                            const uint8_t* second, size_t second_size,
                                            uint8_t* result, size_t max_size, unsigned seed) {
  using namespace nnplay::fuzz;
  Dice dice(seed);
  std::optional<Fields> model = parse_model(first, first_size);
  std::optional<Fields> donor = parse_model(second, second_size);
  if (!model || !donor) return 0;
  graft(*model, *donor, dice);
  return store(*model, result, max_size);
}
