// Operators that put small codes into words and take them out again.
#include "converter/import/ops/packing.h"

#include <bit>
#include <numeric>

namespace nnplay::converter {
namespace {

/// The last axis of x as `count` rows of `length`, cut short or filled up with zeros.
Value in_rows_of(Value x, const Dim& count, int64_t length) {
  const Dim missing = count * length - x.extent(-1);
  return split_axis(pad(x, -1, 0, missing, scalar_like(x, 0.0)), -1, {count, length});
}

/// Rows [..., rows, 1] side by side, as one axis of which `count` elements are kept.
Value interleaved(const std::vector<Value>& columns, const Dim& count) {
  const Value rows = concat(columns, -1);
  return slice(merge_axes(rows, rows.rank() - 2, rows.rank()), -1, 0, count);
}

ElementType type_for_bits(int64_t bits) {
  return bits <= 8 ? ElementType::U8 : bits <= 32 ? ElementType::U32 : ElementType::U64;
}

/// How Pack and Unpack store codes: each `digits` of them as one number, in a field of `bits`.
struct CodeGroups {
  int64_t radix = 0;
  int64_t digits = 1;
  int64_t bits = 0;
};

CodeGroups read_code_groups(const Call& call) {
  if (call.has("bits") == (call.has("radix") || call.has("group_size"))) {
    invalid("it needs either bits, or radix and group_size");
  }
  if (call.has("bits")) {
    const int64_t bits = call.integer("bits");
    if (bits < 1 || bits > 8) invalid("bits must be from 1 to 8, but is {}", bits);
    return {.radix = int64_t{1} << bits, .bits = bits};
  }
  CodeGroups groups{call.integer("radix"), call.integer("group_size")};
  if (groups.radix < 2 || groups.radix > 256 || groups.digits < 1) {
    invalid("the radix must be from 2 to 256, and group_size positive");
  }
  int64_t numbers = 1;
  for (int64_t i = 0; i < groups.digits; ++i) {
    if (numbers > INT64_MAX / groups.radix) invalid("a group of codes does not fit in int64");
    numbers *= groups.radix;
  }
  groups.bits = std::bit_width(static_cast<uint64_t>(numbers - 1));
  return groups;
}

int64_t word_bits(ElementType type) {
  if (type != ElementType::U8 && type != ElementType::U32) {
    invalid("the words must be uint8 or uint32, but are {}", name_of(type));
  }
  return 8 * int64_t{size_of(type)};
}

Results pack_op(const Call& call) {
  const CodeGroups groups = read_code_groups(call);
  const ElementType type = call.element_type("output_type", ElementType::U8);
  const int64_t axis = call.integer("axis", -1);
  const Value codes = cast(move_axis(call.input(0), axis, -1), type_for_bits(groups.bits));
  const Dim fields = ceil_div(codes.extent(-1), groups.digits);
  const Value digits = in_rows_of(codes, fields, groups.digits);
  Value numbers = pick(digits, -1, groups.digits - 1);
  for (int64_t i = groups.digits - 2; i >= 0; --i) {
    numbers = numbers * Dim(groups.radix) + pick(digits, -1, i);
  }
  const Dim words = ceil_div(fields * groups.bits, word_bits(type));
  return {move_axis(regroup_bits(numbers, groups.bits, word_bits(type), words), -1, axis)};
}

Results unpack_op(const Call& call) {
  constexpr int64_t kTypicalCodes = 1024;
  const CodeGroups groups = read_code_groups(call);
  const int64_t axis = call.integer("axis", -1);
  const Value words = move_axis(call.input(0), axis, -1);
  const int64_t word = word_bits(words.element());
  const Dim given = call.dim_input(1, {.typical = kTypicalCodes});
  require(call.graph(), less_equal(0, given), "the count {} is negative", {given});
  // No bit holds more than one code. The bound lets generated C size its arrays.
  const Dim count = clamp(given, 0, words.extent(-1) * word);
  const Dim fields = ceil_div(count, groups.digits);
  const Dim needed = ceil_div(fields * groups.bits, word);
  require(call.graph(), both(equal(count, given), equal(needed, words.extent(-1))),
          "{} codes do not take just {} words", {given, words.extent(-1)});

  Value numbers = unsqueeze(regroup_bits(words, word, groups.bits, fields), {-1});
  std::vector<Value> digits;
  for (int64_t i = 1; i < groups.digits; ++i) {
    const Value rest = numbers / Dim(groups.radix);
    digits.push_back(cast(numbers - rest * Dim(groups.radix), ElementType::U8));
    numbers = rest;
  }
  digits.push_back(cast(numbers, ElementType::U8));
  return {move_axis(interleaved(digits, count), -1, axis)};
}

constexpr Operator kPackingRows[] = {
    {"DequantizePacked", dequantize_packed,
     "Not the formats with a lattice for a codebook: `iq1_*`, `iq2_*` and `iq3_*`."},
    {"Pack", pack_op},
    {"Unpack", unpack_op},
};

}  // namespace

Value bit_field(Value x, int64_t first, int64_t bits) {
  if (first > 0) x = apply(MapOp::ShiftRight, x, scalar_like(x, Dim(first)));
  if (first + bits >= 8 * int64_t{size_of(x.element())}) return x;
  return apply(MapOp::And, x, scalar_like(x, Dim(INT64_MAX >> (63 - bits))));
}

Value regroup_bits(Value x, int64_t from, int64_t to, const Dim& count) {
  // The pattern repeats after this many bits, so each result in a row has fixed sources and shifts.
  const int64_t period = std::lcm(from, to);
  const Value rows = in_rows_of(cast(x, type_for_bits(std::max(from, to))),
                                ceil_div(count, period / to), period / from);
  std::vector<Value> columns;
  for (int64_t start = 0; start < period; start += to) {
    Value field;
    for (int64_t done = 0; done < to;) {
      const int64_t at = start + done;
      const int64_t bits = std::min(from - at % from, to - done);
      const Value piece = bit_field(slice(rows, -1, at / from, 1), at % from, bits);
      field = field ? either(field, apply(MapOp::ShiftLeft, piece, scalar_like(piece, Dim(done))))
                    : piece;
      done += bits;
    }
    columns.push_back(cast(field, type_for_bits(to)));
  }
  return interleaved(columns, count);
}

extern const Family kPackingOperators = {"Packed codes", kPackingRows};

}  // namespace nnplay::converter
