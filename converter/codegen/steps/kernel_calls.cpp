#include "converter/codegen/steps/kernel_calls.h"

namespace nnplay::converter::codegen {

void declare(StepWriter& writer, std::string_view type, std::string_view name,
             const Fields& fields) {
  // The largest of the kernels' structs.
  constexpr int64_t kStructBytes = 192;
  writer.use_stack(kStructBytes);
  writer.line("{} {};", type, name);
  writer.line("memset(&{0}, 0, sizeof {0});", name);
  for (const Field& field : fields) {
    const std::string value = field.size == 0 ? field.text : writer.size(field.size);
    if (!value.empty()) writer.line("{}.{} = {};", name, field.name, value);
  }
}

std::string address_of(StepWriter& writer, const Pointer& pointer, const Indices& indices) {
  return pointer ? writer.address(pointer, indices) : "";
}

Indices followed(Indices indices, const Indices& more) {
  indices.insert(indices.end(), more.begin(), more.end());
  return indices;
}

std::string sum_of(const std::string& x, const std::string& y) {
  if (x == "0") return y;
  return y == "0" ? x : fmt::format("({} + {})", x, y);
}

std::string times(StepWriter& writer, const std::string& x, const Dim& factor) {
  return x == "0" || factor == 1 ? x : spell(writer, "{} * {}", x, factor);
}

Indices unflattened(StepWriter& writer, const std::string& flat, const Shape& shape) {
  Indices indices(shape.size(), "0");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const Dim inner = element_count(part_of(shape, axis + 1, shape.size()));
    std::string index = flat;
    if (inner != 1) index += " / " + writer.size(inner);
    if (element_count(part_of(shape, 0, axis)) != 1) index += " % " + writer.size(shape[axis]);
    indices[axis] = index == flat ? flat : "(" + index + ")";
  }
  return indices;
}

void open_blocks(StepWriter& writer, const Dim& count, int64_t most) {
  const std::string all = writer.size(count);
  writer.open("for (ptrdiff_t first = 0; first < {}; first += {})", all, most);
  if (floor_mod(count, most) == 0) return writer.line("const ptrdiff_t rows = {};", most);
  writer.line("const ptrdiff_t rows = {0} - first < {1} ? {0} - first : {1};", all, most);
}

}  // namespace nnplay::converter::codegen
