#include "converter/codegen/constants.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "converter/codegen/code.h"

namespace nnplay::converter::codegen {
namespace {

constexpr size_t kLineWidth = 100;
constexpr size_t kPieceBytes = 1 << 20;

template <class T>
bool are_finite(const std::vector<std::byte>& bytes) {
  for (size_t at = 0; at + sizeof(T) <= bytes.size(); at += sizeof(T)) {
    T value;
    std::memcpy(&value, &bytes[at], sizeof value);
    if (!std::isfinite(value)) return false;
  }
  return true;
}

}  // namespace

int64_t ConstantArray::count() const {
  return std::max<int64_t>((std::ssize(bytes) + size_of(type) - 1) / size_of(type), 1);
}

bool ConstantArray::needs_bits() const {
  return (type == ElementType::F32 && !are_finite<float>(bytes)) ||
         (type == ElementType::F64 && !are_finite<double>(bytes));
}

void ConstantArray::define(const Sink& sink, const std::string& attribute) const {
  const bool as_bits = needs_bits();
  const size_t size = size_of(type);
  const ElementType spelt = !as_bits ? type : size == 4 ? ElementType::U32 : ElementType::U64;
  const std::string after = attribute.empty() ? "" : " " + attribute;
  std::string text =
      as_bits
          ? fmt::format("static const union {{ {0} bits[{1}]; {2} values[{1}]; }} {3}{4} = {{{{",
                        c_type(spelt), count(), c_type(type), name, after)
          : fmt::format("static const {} {}[{}]{} = {{", c_type(type), name, count(), after);
  size_t column = kLineWidth;
  for (size_t at = 0; at == 0 || at < bytes.size(); at += size) {
    std::byte element[sizeof(uint64_t)] = {};
    std::copy_n(bytes.data() + at, std::min(size, bytes.size() - at), element);
    const std::string number = literal(spelt, element);
    if (column + number.size() + 2 > kLineWidth) {
      if (text.size() > kPieceBytes) sink(std::exchange(text, {}));
      text += "\n ";
      column = 1;
    }
    text.append(" ").append(number).append(",");
    column += number.size() + 2;
  }
  sink(text + (as_bits ? "\n}};\n" : "\n};\n"));
}

}  // namespace nnplay::converter::codegen
