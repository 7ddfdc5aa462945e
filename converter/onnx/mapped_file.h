// A whole file, read-only, so that weights are used where they lie.
#pragma once

#include <string>
#include <string_view>

namespace nnplay::converter {

class MappedFile {
 public:
  /// Refuses what cannot be read, and a Git LFS pointer.
  explicit MappedFile(const std::string& path);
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
