// An ONNX model, through conversion and then through the player; or else an ONNX tensor.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <utility>

#include "converter/import/onnx/wire.h"
#include "nnplay/converter.hpp"
#include "tests/fuzz/play.h"
#include "tests/fuzz/target.h"

namespace nnplay::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr Limits kLimits = {.max_nodes = 3000,
                            .max_constant_bytes = 256 << 10,
                            .max_arena_bytes = 1 << 20,
                            .max_run_seconds = 1};

/// ModelProto's `model_version`, which means nothing to the converter.
uint64_t version_of(std::span<const std::byte> file) {
  uint64_t version = 0;
  try {
    converter::Message model(reinterpret_cast<const char*>(file.data()), file.size());
    while (model.next(5, protozero::pbf_wire_type::varint)) version = model.get_uint64();
  } catch (const protozero::exception&) {
    return 0;
  }
  return version;
}

std::optional<Sample> one_sample(const Model& model, size_t index) {
  std::optional<std::vector<Array>> inputs = tame_inputs(model);
  if (index > 0 || !inputs) return std::nullopt;
  return Sample{"sample", std::move(*inputs)};
}

/// Each digit of `choices` picks an option, and 0 the defaults. So a mutant can change its options
/// and still be an ordinary ONNX file.
ConvertOptions options_for(uint64_t choices) {
  const auto choose = [&](uint64_t count) {
    return std::exchange(choices, choices / 10) % 10 % count;
  };
  ConvertOptions options = {.layers = sound_layers(), .limits = kLimits};
  options.optimize = static_cast<Optimize>(choose(3));
  options.stream = choose(2) == 1;
  options.weights = static_cast<Weights>(choose(5));
  options.quantization = static_cast<Quantization>(choose(3));
  options.precision = static_cast<Precision>(choose(2));
  if (!CompactTypes::of(options).flags().empty()) {
    options.calibration = one_sample;
  }
  return options;
}

bool calls_program_invalid(std::string_view text) {
  return text.find("program is invalid") != std::string_view::npos;
}

/// A tensor is read only from a file. Its folder holds nothing else for external data to name.
class TensorFile {
 public:
  TensorFile() { fs::create_directory(folder_); }
  TensorFile(const TensorFile&) = delete;
  ~TensorFile() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  bool reads(std::span<const std::byte> bytes) const {
    const fs::path path = folder_ / "tensor.pb";
    std::ofstream(path, std::ios::binary)
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    try {
      read_onnx_tensor(path.string());
    } catch (const ConvertError&) {
      return false;
    }
    return true;
  }

 private:
  fs::path folder_ = fs::temp_directory_path() / ("nnplay-fuzz-" + std::to_string(getpid()));
};

}  // namespace

bool try_file(std::span<const std::byte> file) {
  Bytes converted;
  try {
    converted = convert_to_memory(file, options_for(version_of(file)));
  } catch (const ConvertError& error) {
    // A message may also quote those words from the file, as a name.
    const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
    if (calls_program_invalid(error.what()) && !calls_program_invalid(text)) {
      found("the converter made an invalid program: ", error.what());
    }
    return TensorFile().reads(file);
  }
  return play(converted, Author::Converter);
}

}  // namespace nnplay::fuzz
