// Facts about element types that the converter and the player both need.
#pragma once

#include "schema/types_generated.h"

namespace nnplay {

using schema::ElementType;

/// The most axes that an operand can have.
inline constexpr int kMaxRank = 12;

/// Bytes per element; 0 for what is not an element type.
constexpr int size_of(ElementType type) {
  using enum ElementType;
  switch (type) {
    case U8:
    case I8:
    case Bool: return 1;
    case U16:
    case I16:
    case F16:
    case BF16: return 2;
    case F32:
    case I32:
    case U32: return 4;
    case F64:
    case I64:
    case U64: return 8;
    default: return 0;
  }
}

constexpr bool is_float(ElementType type) {
  using enum ElementType;
  return type == F32 || type == F64 || type == F16 || type == BF16;
}

constexpr bool is_signed_integer(ElementType type) {
  using enum ElementType;
  return type == I8 || type == I16 || type == I32 || type == I64;
}

constexpr bool is_unsigned_integer(ElementType type) {
  using enum ElementType;
  return type == U8 || type == U16 || type == U32 || type == U64;
}

constexpr bool is_integer(ElementType type) {
  return is_signed_integer(type) || is_unsigned_integer(type);
}

/// The type in which a `map` step holds values of `type`.
constexpr ElementType lane_of(ElementType type) {
  if (type == ElementType::U32) return ElementType::I64;
  if (size_of(type) >= 4) return type;
  return is_float(type) ? ElementType::F32 : ElementType::I32;
}

/// NumPy's name for the type.
constexpr const char* name_of(ElementType type) {
  using enum ElementType;
  switch (type) {
    case F32: return "float32";
    case F64: return "float64";
    case F16: return "float16";
    case BF16: return "bfloat16";
    case I8: return "int8";
    case I16: return "int16";
    case I32: return "int32";
    case I64: return "int64";
    case U8: return "uint8";
    case U16: return "uint16";
    case U32: return "uint32";
    case U64: return "uint64";
    case Bool: return "bool";
    default: return "unknown";
  }
}

}  // namespace nnplay
