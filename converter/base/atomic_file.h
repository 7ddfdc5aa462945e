// A file that appears whole or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace nnplay::converter {

/// Refuses to write `path` if it is one of these files, under any name.
void check_not_among(const std::string& path, const std::vector<std::string>& sources);

/// Written without a name, so that nothing is left even of a process that is killed. Where the file
/// system cannot do that, it has another name in the same folder until it is committed.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(uint64_t position, std::span<const std::byte> bytes);
  void commit();
  /// Waits until what has been written is on the disk.
  void flush();

 private:
  /// Tries temporary names until `create` makes a file of one.
  void take_temporary_name(const std::function<bool(const char*)>& create);
  std::string descriptor_path() const;
  [[noreturn]] void fail() const;

  std::string path_;
  std::string temporary_path_;
  int descriptor_ = -1;
};

}  // namespace nnplay::converter
