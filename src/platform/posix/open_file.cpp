#include "src/platform/open_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace nnplay::player {
namespace {

std::string errno_text() { return std::generic_category().message(errno); }

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for its writer.
OpenFile::OpenFile(const char* path)
    : path_(path), descriptor_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_because(errno_text());
}

OpenFile::~OpenFile() { close(descriptor_); }

size_t OpenFile::size() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) fail_because(errno_text());
  if (S_ISDIR(status.st_mode)) fail_because(kIsFolder);
  if (!S_ISREG(status.st_mode)) fail_because(kIsSpecial);
  return status.st_size;
}

size_t OpenFile::read_some(std::span<std::byte> to) const {
  for (;;) {
    const ssize_t count = read(descriptor_, to.data(), to.size());
    if (count >= 0) return count;
    if (errno != EINTR) fail_because(errno_text());
  }
}

const std::byte* OpenFile::map(size_t size) const {
  const void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  return mapping != MAP_FAILED ? static_cast<const std::byte*>(mapping) : nullptr;
}

void OpenFile::unmap(std::span<const std::byte> mapping) {
  munmap(const_cast<std::byte*>(mapping.data()), mapping.size());
}

}  // namespace nnplay::player
