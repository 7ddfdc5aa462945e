#include "src/platform/file_bytes.h"

#include <algorithm>

#include "schema/file_header.h"
#include "src/message.h"
#include "src/platform/open_file.h"
#include "src/platform/pages.h"

namespace nnplay::player {

FileBytes FileBytes::map(const char* path) {
  const OpenFile file(path);
  const size_t size = file.size();
  const std::byte* mapping = file.map(size);
  // An empty file cannot be mapped, nor can any on some file systems.
  if (mapping == nullptr) return read(path);
  return {{mapping, size}, Owner::Mapping};
}

FileBytes FileBytes::read(const char* path) {
  const OpenFile file(path);
  FileBytes result = allocate(file.size());
  for (std::span rest(result.writable(), result.bytes_.size()); !rest.empty();) {
    const size_t count = file.read_some(rest);
    if (count == 0) file.fail_because("it shrank while it was being read");
    rest = rest.subspan(count);
  }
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
  if (owner_ == Owner::Mapping) OpenFile::unmap(bytes_);
  if (owner_ == Owner::Heap) free_aligned(writable(), bytes_.size());
}

}  // namespace nnplay::player
