#include "converter/user_input/files.h"

#include <strings.h>

#include "converter/base/foreign_formats.h"
#include "converter/base/mapped_file.h"
#include "converter/user_input/npy.h"
#include "converter/user_input/text.h"

namespace nnplay {
namespace {

std::string describe_unknown(std::string_view file) {
  if (file.empty()) return ", got an empty file";
  if (file.starts_with("PK"))
    return ", got a zip archive; save each array of an .npz with numpy.save";
  const std::string what(converter::foreign_format(file));
  if (what.ends_with("picture")) return ", but " + what + "; save it as PNG";
  if (what.ends_with("recording")) return ", but " + what + "; save its samples with numpy.save";
  if (what.ends_with("unpack it")) return ", but " + what;
  return ", got a file that starts with " + quote(file.substr(0, 8));
}

}  // namespace

std::string read_file(const std::string& path) {
  return std::string(converter::MappedFile(path).bytes());
}

bool has_extension(std::string_view path, std::string_view extension) {
  if (path.size() < extension.size()) return false;
  return strncasecmp(&path[path.size() - extension.size()], &extension[0], extension.size()) == 0;
}

std::variant<Array, Picture> read_tensor_or_picture(const std::string& path) {
  if (has_extension(path, ".pb")) return read_onnx_tensor(path);
  const std::string file = read_file(path);
  try {
    if (is_npy(file)) return decode_npy(file);
    if (is_png(file)) return decode_png(file);
    if (is_jpeg(file)) return decode_jpeg(file);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(quote(path) + ": " + error.what());
  }
  throw std::runtime_error(quote(path) + ": expected .npy, .pb, PNG or JPEG" +
                           describe_unknown(file));
}

Array read_tensor(const std::string& path) {
  auto contents = read_tensor_or_picture(path);
  if (Array* array = std::get_if<Array>(&contents)) return std::move(*array);
  throw std::runtime_error(quote(path) + ": expected a .npy or .pb tensor, got a picture");
}

}  // namespace nnplay
