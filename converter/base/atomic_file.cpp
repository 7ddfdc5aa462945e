#include "converter/base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include "converter/base/error.h"

namespace nnplay::converter {

void check_not_among(const std::string& path, const std::vector<std::string>& sources) {
  for (const std::string& source : sources) {
    if (std::error_code missing; std::filesystem::equivalent(path, source, missing)) {
      refuse("cannot write \"{}\": the model is read from it; give the output another name", path);
    }
  }
}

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
#ifdef O_TMPFILE
  const std::string folder = path_.substr(0, path_.rfind('/') + 1) + ".";
  descriptor_ = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  // It takes /proc to give such a file a name.
  if (descriptor_ >= 0 && access(descriptor_path().c_str(), F_OK) == 0) return;
  if (descriptor_ >= 0) close(descriptor_);
#endif
  take_temporary_name([&](const char* name) {
    descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return descriptor_ >= 0;
  });
}

void AtomicFile::take_temporary_name(const std::function<bool(const char*)>& create) {
  const std::string folder = path_.substr(0, path_.rfind('/') + 1);
  for (int attempt = 0; temporary_path_.empty(); ++attempt) {
    std::string name = fmt::format("{}.nnplay-{}-{}.part", folder, getpid(), attempt);
    if (create(name.c_str())) {
      temporary_path_ = std::move(name);
    } else if (errno != EEXIST) {
      fail();
    }
  }
}

std::string AtomicFile::descriptor_path() const {
  return fmt::format("/proc/self/fd/{}", descriptor_);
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

void AtomicFile::flush() {
  if (fsync(descriptor_) != 0) fail();
}

void AtomicFile::commit() {
  // A private model stays private. Some file systems have no modes, so a failure is no error.
  if (struct stat old{}; stat(path_.c_str(), &old) == 0) fchmod(descriptor_, old.st_mode & 0777);
  flush();
  // A link cannot replace a file, so it comes under the temporary name first.
  take_temporary_name([&](const char* name) {
    return linkat(AT_FDCWD, descriptor_path().c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
  });
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail();
  temporary_path_.clear();
}

void AtomicFile::fail() const {
  refuse("cannot write \"{}\": {}; choose a folder that exists, is writable and has room", path_,
         std::strerror(errno));
}

}  // namespace nnplay::converter
