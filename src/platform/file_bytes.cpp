#include "src/platform/file_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "schema/file_header.h"
#include "src/message.h"
#include "src/platform/pages.h"

namespace nnplay::player {
namespace {

class OpenFile {
 public:
  /// Without O_NONBLOCK, opening a pipe would wait for its writer.
  explicit OpenFile(const char* path)
      : path_(path), descriptor_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) fail_with_errno();
  }
  OpenFile(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  size_t size() const {
    struct stat status = {};
    if (fstat(descriptor_, &status) != 0) fail_with_errno();
    if (S_ISDIR(status.st_mode)) fail_because("it is a folder, not a .nnp file");
    if (!S_ISREG(status.st_mode)) fail_because("it is not a regular file");
    return status.st_size;
  }

  void read_all(std::byte* to, size_t size) const {
    for (size_t done = 0; done < size;) {
      const ssize_t count = ::read(descriptor_, to + done, size - done);
      if (count == 0) fail_because("it shrank while it was being read");
      if (count < 0 && errno != EINTR) fail_with_errno();
      if (count > 0) done += count;
    }
  }

 private:
  [[noreturn]] void fail_because(std::string_view reason) const {
    fail(NNP_IO_ERROR, "cannot read \"{}\": {}", {path_, reason});
  }
  [[noreturn]] void fail_with_errno() const {
    fail_because(std::generic_category().message(errno));
  }

  const char* path_;
  int descriptor_;
};

}  // namespace

FileBytes FileBytes::map(const char* path) {
  const OpenFile file(path);
  const size_t size = file.size();
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  // An empty file cannot be mapped, nor can any on some file systems.
  if (mapping == MAP_FAILED) return read(path);
  return {{static_cast<const std::byte*>(mapping), size}, Owner::Mapping};
}

FileBytes FileBytes::read(const char* path) {
  const OpenFile file(path);
  FileBytes result = allocate(file.size());
  file.read_all(result.writable(), result.bytes_.size());
  return result;
}

FileBytes FileBytes::copy(std::span<const std::byte> bytes) {
  FileBytes result = allocate(bytes.size());
  std::ranges::copy(bytes, result.writable());
  return result;
}

FileBytes FileBytes::borrow(std::span<const std::byte> bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % kAlignment != 0) {
    fail(NNP_INVALID_ARGUMENT,
         "a borrowed model must be aligned to 64 bytes; align it, or leave out NNP_LOAD_BORROW");
  }
  return {bytes, Owner::Caller};
}

FileBytes FileBytes::allocate(size_t size) {
  const std::byte* memory = allocate_aligned(size);
  if (memory == nullptr) {
    throw Error(NNP_OUT_OF_MEMORY, format("no memory for a model of {} bytes", {size}), size);
  }
  return {{memory, size}, Owner::Heap};
}

FileBytes::~FileBytes() {
  if (owner_ == Owner::Mapping) munmap(writable(), bytes_.size());
  if (owner_ == Owner::Heap) free_aligned(writable(), bytes_.size());
}

}  // namespace nnplay::player
