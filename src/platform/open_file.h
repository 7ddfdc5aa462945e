// A file that is open for reading.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "src/base/message.h"

namespace nnplay::player {

/// Whatever fails throws NNP_IO_ERROR, and names the file.
class OpenFile {
 public:
  /// `path` is UTF-8, and must outlive this.
  explicit OpenFile(const char* path);
  OpenFile(const OpenFile&) = delete;
  ~OpenFile();

  /// Fails for anything but a regular file.
  size_t size() const;

  /// Reads the next bytes, and returns how many: none only at the file's end.
  size_t read_some(std::span<std::byte> to) const;

  /// The mapping outlives this. Null if the file cannot be mapped.
  const std::byte* map(size_t size) const;
  static void unmap(std::span<const std::byte> mapping);

  [[noreturn]] void fail_because(std::string_view reason) const {
    fail(NNP_IO_ERROR, "cannot read \"{}\": {}", {path_, reason});
  }

 private:
  static constexpr const char* kIsFolder = "it is a folder, not a .nnp file";
  static constexpr const char* kIsSpecial = "it is not a regular file";

  const char* path_;
#ifdef _WIN32
  void* handle_;
#elif !defined(__EMSCRIPTEN__)
  int descriptor_;
#endif
};

}  // namespace nnplay::player
