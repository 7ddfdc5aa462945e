// A whole file, read-only, so that weights are used where they lie.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace nnplay::converter {

class MappedFile {
 public:
  /// Refuses what cannot be read, and a Git LFS pointer.
  explicit MappedFile(const std::string& path);
  /// Borrows bytes that are in memory already.
  explicit MappedFile(std::span<const std::byte> bytes)
      : bytes_(reinterpret_cast<const char*>(bytes.data()), bytes.size()) {}
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
  /// What was read from a pipe, which cannot be mapped.
  std::string copy_;
  bool mapped_ = false;
};

}  // namespace nnplay::converter
