#include "converter/import/onnx/external_path.h"

#include <algorithm>
#include <filesystem>

#include "converter/base/error.h"

namespace nnplay::converter {

std::string external_path(const std::string& model_path, std::string location) {
  namespace fs = std::filesystem;
  std::ranges::replace(location, '\\', '/');
  if (location.starts_with('/') || ("/" + location + "/").find("/../") != std::string::npos ||
      location.find('\0') != std::string::npos) {
    refuse("its data is in \"{}\", outside the model's folder; save it beside the model", location);
  }
  const auto real = [](const fs::path& path) {
    std::error_code error;
    fs::path result = fs::canonical(path, error);
    if (!error) return result;
    refuse(
        "cannot read \"{}\": {}; the model keeps its weights in that file, which must lie beside "
        "it",
        path.string(), error.message());
  };
  const fs::path folder = fs::path(model_path).parent_path();
  const fs::path data = real(folder / location);
  const fs::path home = real(folder / ".");
  const bool is_inside = std::ranges::mismatch(home, data).in1 == home.end();
  if (!is_inside && data.parent_path() != real(model_path).parent_path()) {
    refuse(
        "its data is in \"{}\", which links to \"{}\", outside the model's folder; copy the file "
        "beside the model",
        location, data.string());
  }
  return data.string();
}

}  // namespace nnplay::converter
