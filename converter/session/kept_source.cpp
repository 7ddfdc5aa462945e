#include "converter/session/kept_source.h"

#include <fstream>

#include "converter/base/error.h"
#include "converter/base/mapped_file.h"

namespace nnplay::session {

bool is_compiled(const OnnxSource& source) {
  // The start of the magic number, which no ONNX file has.
  constexpr std::string_view kStart = "\x89NNP";
  if (const auto& bytes = source.bytes()) {
    return converter::MappedFile(*bytes).bytes().starts_with(kStart);
  }
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(source.name(), ignored)) return false;
  std::string start(kStart.size(), '\0');
  std::ifstream(source.name(), std::ios::binary).read(start.data(), std::ssize(start));
  return start == kStart;
}

KeptSource::KeptSource(const OnnxSource& source, const std::vector<std::string>& paths,
                       bool is_vital) {
  constexpr uintmax_t kSmallFileBytes = 4 << 20;
  if (const auto& bytes = source.bytes()) {
    bytes_.assign(bytes->begin(), bytes->end());
    return;
  }
  std::error_code ignored;
  if (paths.size() == 1 && std::filesystem::is_regular_file(source.name(), ignored) &&
      (is_vital || stamp_of(source.name()).size <= kSmallFileBytes)) {
    const converter::MappedFile file(source.name());
    const auto bytes = std::as_bytes(std::span(file.bytes()));
    bytes_.assign(bytes.begin(), bytes.end());
    return;
  }
  path_ = std::filesystem::absolute(source.name(), ignored);
  for (const std::string& path : paths) {
    stamps_.push_back(stamp_of(std::filesystem::absolute(path, ignored)));
  }
}

OnnxSource KeptSource::get() const {
  if (path_.empty()) return bytes_;
  for (const Stamp& stamp : stamps_) {
    // That is the size of what is no regular file.
    if (stamp.size != UINTMAX_MAX && stamp == stamp_of(stamp.path)) continue;
    converter::refuse(
        "this run needs the model converted again, but \"{}\" has changed or is gone; keep it "
        "while the session lives, or open the session from its bytes",
        stamp.path);
  }
  return path_;
}

KeptSource::Stamp KeptSource::stamp_of(const std::string& path) {
  std::error_code ignored;
  return {path, std::filesystem::file_size(path, ignored),
          std::filesystem::last_write_time(path, ignored)};
}

}  // namespace nnplay::session
