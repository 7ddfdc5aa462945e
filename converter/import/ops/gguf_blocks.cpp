// DequantizePacked, which reads weights in the block formats of GGUF files.
//
// A block has a fixed number of bytes, with small integer codes and the scales that they share.
// Each format is a function from the bytes [block, byte] to the Parts below.
#include <cmath>

#include "converter/import/ops/packing.h"
#include "converter/ir/builder/quantized.h"
#include "converter/ir/graph/selection_primitives.h"

namespace nnplay::converter {
namespace {
namespace gguf {

/// The numbers are codes * scales + offsets. Each is [block, n], and its n values are spread evenly
/// over the block. The codes are int8, the others float32, and the offsets optional.
struct Parts {
  Value codes;
  Value scales;
  Value offsets = {};
};

Value bytes_at(Value blocks, int64_t first, int64_t count) {
  return slice(blocks, 1, first, count);
}
Value as_int8(Value x) { return cast(x, ElementType::I8); }
Value as_float(Value x) { return cast(x, ElementType::F32); }

/// The little-endian float16 or float32 that starts at a byte.
Value float_at(Value blocks, int64_t first, ElementType type = ElementType::F16) {
  const int64_t size = size_of(type);
  const Value bits = cast(regroup_bits(bytes_at(blocks, first, size), 8, 8 * size, 1),
                          size == 2 ? ElementType::U16 : ElementType::U32);
  return as_float(add_primitive(Reinterpret{}, {bits}, {type, bits.shape()}));
}

/// Fields of `bits`, from `count` bytes. Each `run` of bytes gives the lowest field of all its
/// bytes, then the next of all, and so on.
Value fields_at(Value blocks, int64_t first, int64_t count, int64_t bits, int64_t run) {
  const Value runs = split_axis(bytes_at(blocks, first, count), 1, {count / run, run});
  std::vector<Value> planes;
  for (int64_t bit = 0; bit < 8; bit += bits) planes.push_back(bit_field(runs, bit, bits));
  return merge_axes(concat(planes, 2), 1, 3);
}

Value nibbles_at(Value blocks, int64_t first) { return fields_at(blocks, first, 16, 4, 16); }

/// Five bits: the top ones of 32 codes, and then their nibbles.
Value five_bits_at(Value blocks, int64_t first) {
  return fields_at(blocks, first, 4, 1, 1) * 16.0 + nibbles_at(blocks, first + 4);
}

Value looked_up(Value codes, const Tensor& table) {
  return take(constant(codes.graph(), table), cast(codes, ElementType::I32), 0);
}

/// The unevenly spaced values of the iq4 formats.
Value uneven(Value nibbles) {
  return looked_up(nibbles, Tensor::of_integers({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13,
                                                 25, 38, 53, 69, 89, 113},
                                                ElementType::I8));
}

/// Twice the values of 4-bit floats, which makes them integers.
Value doubled_float4(Value nibbles) {
  return looked_up(nibbles,
                   Tensor::of_integers({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
                                       ElementType::I8));
}

/// The float32 that `meaning` gives each byte.
Value decoded_bytes(Value bytes, double (*meaning)(int byte)) {
  std::vector<double> table(256);
  for (int byte = 0; byte < 256; ++byte) table[byte] = meaning(byte);
  return looked_up(bytes, Tensor::of_reals(table));
}

// ---- One scale for a block ----

Parts q1_0(Value b) { return {as_int8(fields_at(b, 2, 16, 1, 1)) * 2.0 - 1.0, float_at(b, 0)}; }
Parts q2_0(Value b) { return {as_int8(fields_at(b, 2, 16, 2, 1)) - 1.0, float_at(b, 0)}; }
Parts q4_0(Value b) { return {as_int8(nibbles_at(b, 2)) - 8.0, float_at(b, 0)}; }
Parts q4_1(Value b) { return {as_int8(nibbles_at(b, 4)), float_at(b, 0), float_at(b, 2)}; }
Parts q5_0(Value b) { return {as_int8(five_bits_at(b, 2)) - 16.0, float_at(b, 0)}; }
Parts q5_1(Value b) { return {as_int8(five_bits_at(b, 4)), float_at(b, 0), float_at(b, 2)}; }
Parts q8_0(Value b) { return {as_int8(bytes_at(b, 2, 32)), float_at(b, 0)}; }
Parts q8_1(Value b) { return {as_int8(bytes_at(b, 4, 32)), float_at(b, 0)}; }
Parts q8_k(Value b) { return {as_int8(bytes_at(b, 4, 256)), float_at(b, 0, ElementType::F32)}; }
Parts iq4_nl(Value b) { return {uneven(nibbles_at(b, 2)), float_at(b, 0)}; }
Parts tq2_0(Value b) { return {as_int8(fields_at(b, 0, 64, 2, 32)) - 1.0, float_at(b, 64)}; }

/// A byte is a fraction in base 3, whose digits come to the top as it is tripled.
Parts tq1_0(Value b) {
  struct Run {
    int first, count, digits;
  };
  std::vector<Value> planes;
  for (const Run run : {Run{0, 32, 5}, Run{32, 16, 5}, Run{48, 4, 4}}) {
    Value fraction = cast(bytes_at(b, run.first, run.count), ElementType::U16);
    for (int i = 0; i < run.digits; ++i) {
      fraction = bit_field(fraction, 0, 8) * 3.0;
      planes.push_back(as_int8(bit_field(fraction, 8, 8)));
    }
  }
  return {concat(planes, 1) - 1.0, float_at(b, 52)};
}

Parts mxfp4(Value b) {
  return {doubled_float4(nibbles_at(b, 1)),
          decoded_bytes(bytes_at(b, 0, 1), [](int byte) { return std::ldexp(0.5, byte - 127); })};
}

// ---- A further scale for each part of a block ----

Parts nvfp4(Value b) {
  // Half of an 8-bit float without a sign. Its NaN counts as 0.
  const auto scale = [](int byte) {
    const int exponent = byte >> 3 & 15;
    const int mantissa = (byte & 7) + (exponent > 0 ? 8 : 0);
    return byte == 127 ? 0 : std::ldexp(mantissa, std::max(exponent, 1) - 11);
  };
  return {doubled_float4(fields_at(b, 4, 32, 4, 8)), decoded_bytes(bytes_at(b, 0, 4), scale)};
}

Parts q2_k(Value b) {
  const Value factors = bytes_at(b, 0, 16);
  return {as_int8(fields_at(b, 16, 64, 2, 32)),
          float_at(b, 80) * as_float(bit_field(factors, 0, 4)),
          -float_at(b, 82) * as_float(bit_field(factors, 4, 4))};
}

Parts q3_k(Value b) {
  const Value factors = fields_at(b, 104, 4, 2, 4) * 16.0 + fields_at(b, 96, 8, 4, 8);
  return {as_int8(fields_at(b, 0, 32, 1, 32) * 4.0 + fields_at(b, 32, 64, 2, 32)) - 4.0,
          float_at(b, 108) * (as_float(factors) - 32.0)};
}

/// Eight scales and eight offsets of 6 bits. The first four of each have a byte each, whose top
/// bits are those of the other four.
Parts with_six_bit_factors(Value b, Value codes) {
  const auto factors = [&](int64_t which) {
    const Value own = bytes_at(b, 4 + 4 * which, 4);
    const Value shared = bit_field(own, 6, 2) * 16.0 + bit_field(bytes_at(b, 12, 4), 4 * which, 4);
    return float_at(b, 2 * which) * as_float(concat({bit_field(own, 0, 6), shared}, 1));
  };
  return {as_int8(codes), factors(0), -factors(1)};
}

Parts q4_k(Value b) { return with_six_bit_factors(b, fields_at(b, 16, 128, 4, 32)); }

Parts q5_k(Value b) {
  return with_six_bit_factors(b, fields_at(b, 16, 32, 1, 32) * 16.0 + fields_at(b, 48, 128, 4, 32));
}

Parts q6_k(Value b) {
  return {as_int8(fields_at(b, 128, 64, 2, 32) * 16.0 + fields_at(b, 0, 128, 4, 64)) - 32.0,
          float_at(b, 208) * as_float(as_int8(bytes_at(b, 192, 16)))};
}

Parts iq4_xs(Value b) {
  const Value factors = fields_at(b, 2, 2, 2, 1) * 16.0 + fields_at(b, 4, 4, 4, 1);
  return {uneven(fields_at(b, 8, 128, 4, 16)), float_at(b, 0) * (as_float(factors) - 32.0)};
}

struct Format {
  std::string_view name;
  /// Of one block.
  int64_t numbers;
  int64_t bytes;
  Parts (*read)(Value blocks);
};

constexpr Format kFormats[] = {
    {"gguf:q1_0", 128, 18, q1_0},    {"gguf:q2_0", 64, 18, q2_0},
    {"gguf:q4_0", 32, 18, q4_0},     {"gguf:q4_1", 32, 20, q4_1},
    {"gguf:q5_0", 32, 22, q5_0},     {"gguf:q5_1", 32, 24, q5_1},
    {"gguf:q8_0", 32, 34, q8_0},     {"gguf:q8_1", 32, 36, q8_1},
    {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},   {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},   {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
    {"gguf:mxfp4", 32, 17, mxfp4},   {"gguf:nvfp4", 64, 36, nvfp4},
};

const Format& find_format(std::string_view name) {
  std::string known;
  for (const Format& format : kFormats) {
    if (format.name == name) return format;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", format.name);
  }
  refuse("the format \"{}\" is not supported; quantise the model to one of {}", name, known);
}

}  // namespace gguf
}  // namespace

Results dequantize_packed(const Call& call) {
  const gguf::Format& format = gguf::find_format(call.text("format"));
  const std::vector<int64_t> extents = call.integers("shape");
  const int64_t count = checked_count(extents) / format.numbers;
  if (extents.empty() || extents.back() % format.numbers != 0) {
    invalid("the last extent of its shape must be a multiple of {}", format.numbers);
  }
  const ElementType type = call.element_type("output_dtype", ElementType::F32);
  if (call.input(0).element() != ElementType::U8 || !is_float(type)) {
    invalid("it makes floats of uint8, and not {} of {}", name_of(type),
            name_of(call.input(0).element()));
  }
  const auto [codes, scales, offsets] = format.read(reshape(call.input(0), {count, format.bytes}));

  const Shape shape = shape_of(extents);
  const int last = static_cast<int>(shape.size()) - 1;
  const int64_t run = format.numbers / scales.extent(1).value();
  Value y;
  if (offsets) {
    const Value runs = split_axis(cast(codes, ElementType::F32), 1, {scales.extent(1), run});
    y = reshape(runs * unsqueeze(scales, {2}) + unsqueeze(offsets, {2}), shape);
  } else {
    const Shape runs = joined(part_of(shape, 0, last), {extents.back() / run});
    y = coded_weights(reshape(codes, shape), reshape(scales, runs), {}, {last, run});
  }
  return {converted(y, type)};
}

}  // namespace nnplay::converter
