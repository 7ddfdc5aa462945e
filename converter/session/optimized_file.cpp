#include "converter/session/optimized_file.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "converter/base/atomic_file.h"
#include "converter/base/error.h"
#include "converter/base/mapped_file.h"
#include "converter/session/kept_source.h"
#include "nnplay/graph.hpp"
#include "nnplay/nnplay.hpp"

namespace nnplay::session {
namespace {

namespace fs = std::filesystem;

bool has_data(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && !fs::is_empty(path, ignored);
}

/// Whether the file is this very model.
bool holds(const std::string& path, const OnnxSource& onnx) {
  std::error_code ignored;
  if (!onnx.bytes()) return fs::equivalent(path, onnx.name(), ignored);
  return has_data(path) &&
         converter::MappedFile(path).bytes() == converter::MappedFile(*onnx.bytes()).bytes();
}

}  // namespace

std::optional<std::string> write_optimized_file(const std::string& path, const OnnxSource& onnx,
                                                const std::vector<std::string>& sources,
                                                const Model* compiled) {
  std::string suffix = fs::path(path).extension();
  for (char& letter : suffix)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  const bool takes_nnp = suffix == ".nnp" || (suffix != ".onnx" && suffix != ".ort" &&
                                              (!has_data(path) || is_compiled(path)));
  if (takes_nnp && compiled != nullptr) {
    converter::check_not_among(path, sources);
    uint64_t size = 0;
    const auto* bytes = static_cast<const std::byte*>(nnp_model_file(compiled->get(), &size));
    converter::AtomicFile file(path);
    file.write(0, {bytes, size});
    file.commit();
    return std::nullopt;
  }
  std::string outcome = "is not written";
  if (suffix == ".onnx" && !holds(path, onnx)) {
    try {
      Graph(onnx).save(path);
      outcome = "gets the ONNX model, not optimised";
    } catch (const ConvertError& error) {
      outcome += fmt::format(" ({})", error.what());
    }
  }
  return fmt::format("optimized_model_filepath: '{}' {}; {}", path, outcome,
                     compiled != nullptr
                         ? "to keep the compiled model, give a name that ends in .nnp"
                         : "this model is compiled only once its inputs are seen");
}

}  // namespace nnplay::session
