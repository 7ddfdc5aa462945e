// The ONNX model of a session that may have to convert it again.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "nnplay/converter.hpp"

namespace nnplay::session {

/// Whether these are a .nnp file's bytes, or its path, whatever its name. A pipe is left unread.
bool is_compiled(const OnnxSource& source);

class KeptSource {
 public:
  /// `paths` are the files that the model was read from. A single one is copied into memory if it
  /// is small or `is_vital`, since callers often delete it at once.
  KeptSource(const OnnxSource& source, const std::vector<std::string>& paths, bool is_vital);

  /// Valid as long as this object. Throws ConvertError if a file is no longer as it was.
  OnnxSource get() const;

 private:
  struct Stamp {
    std::string path;
    uintmax_t size;
    std::filesystem::file_time_type time;

    bool operator==(const Stamp&) const = default;
  };
  static Stamp stamp_of(const std::string& path);

  /// Empty if the model is in `bytes_`.
  std::string path_;
  std::vector<Stamp> stamps_;
  std::vector<std::byte> bytes_;
};

}  // namespace nnplay::session
