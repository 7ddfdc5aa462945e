// A .npy file, through reading and the conversion to each type that a model may want.
#include <stdexcept>

#include "converter/user_input/elements.h"
#include "converter/user_input/npy.h"
#include "tests/fuzz/target.h"

namespace nnplay::fuzz {
namespace {

void check_round_trip(const Array& array) {
  std::string file = npy_header(array.type, array.shape);
  for (const std::byte byte : array.data) file += static_cast<char>(byte);
  const Array again = decode_npy(file);
  if (again.type != array.type || again.shape != array.shape || again.data != array.data) {
    found("the array changed when it was written and read again");
  }
}

void convert_to_each_type(const Array& array) {
  for (nnp_type type = NNP_FLOAT32; type <= NNP_BFLOAT16; ++type) {
    if (nnp_type_size(type) == 0 || !is_convertible(array.type, type)) continue;
    try {
      convert_elements(array, type);
    } catch (const std::runtime_error&) {
      continue;  // a value does not fit
    }
  }
}

}  // namespace

bool try_file(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (!is_npy(text)) return false;
  Array array;
  try {
    array = decode_npy(text);
  } catch (const std::runtime_error&) {
    return false;
  }
  check_round_trip(array);
  convert_to_each_type(array);
  return true;
}

}  // namespace nnplay::fuzz
