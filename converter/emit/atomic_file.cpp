#include "converter/emit/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "converter/graph/error.h"

namespace nnplay::converter {

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat existing{};
  if (stat(path_.c_str(), &existing) == 0) {
    if (!S_ISREG(existing.st_mode)) {
      refuse("cannot write \"{}\": it is not a regular file; name a file to write", path_);
    }
    // Replace what a symbolic link points to, and not the link.
    const std::unique_ptr<char, void (*)(void*)> real(realpath(path_.c_str(), nullptr), std::free);
    if (real != nullptr) path_ = real.get();
  }
  const std::string folder = path_.substr(0, path_.rfind('/') + 1);
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_path_ = fmt::format("{}.nnplay-{}-{}.part", folder, getpid(), attempt);
    descriptor_ = open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) fail();
  }
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void AtomicFile::write(uint64_t position, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), position);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail();
    position += written;
    bytes = bytes.subspan(written);
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || std::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail();
  temporary_path_.clear();
}

void AtomicFile::fail() const {
  refuse("cannot write \"{}\": {}; choose a folder that exists, is writable and has room", path_,
         std::strerror(errno));
}

}  // namespace nnplay::converter
