#include "converter/base/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "converter/base/error.h"

namespace nnplay::converter {

MappedFile::MappedFile(const std::string& path) {
  const auto fail = [&] { refuse("cannot read \"{}\": {}", path, std::strerror(errno)); };
  // Looked at before it is opened, since opening a named pipe waits for a writer.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) fail();
  const bool is_shell_pipe =
      S_ISFIFO(status.st_mode) &&
      (path == "/dev/stdin" || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/"));
  if (!S_ISREG(status.st_mode) && !is_shell_pipe) {
    refuse("\"{}\" is {}; name a file", path,
           S_ISDIR(status.st_mode)    ? "a folder"
           : S_ISFIFO(status.st_mode) ? "a named pipe"
                                      : "a device or a socket");
  }
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr || fstat(fileno(file.get()), &status) != 0) fail();

  // A pointer file is smaller than this, and so is never mapped.
  constexpr off_t kSmallestMapped = 4096;
  if (status.st_size >= kSmallestMapped) {
    void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
    if (data == MAP_FAILED) fail();
    bytes_ = {static_cast<const char*>(data), static_cast<size_t>(status.st_size)};
    mapped_ = true;
    return;
  }
  std::array<char, kSmallestMapped> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    copy_.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) fail();
  bytes_ = copy_;
  if (bytes_.starts_with("version https://git-lfs")) {
    refuse("\"{}\" is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`", path);
  }
}

MappedFile::~MappedFile() {
  if (mapped_) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace nnplay::converter
