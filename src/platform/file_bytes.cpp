#include "src/platform/file_bytes.h"

#include "schema/file_header.h"
#include "src/base/message.h"
#include "src/platform/open_file.h"
#include "src/platform/pages.h"
#include "src/platform/process.h"

namespace nnplay::player {

FileBytes FileBytes::borrow(std::span<const std::byte> bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % kAlignment != 0) {
    fail(NNP_INVALID_ARGUMENT,
         "a borrowed model must be aligned to 64 bytes; align it, or leave out NNP_LOAD_BORROW");
  }
  return {bytes, Owner::Caller};
}

FileBytes FileBytes::allocate(size_t size) {
  // A system that overcommits would grant too much, and kill the process as it fills the pages.
  const bool fits = size <= kUnaskedBytes || size <= available_memory();
  const std::byte* memory = fits ? allocate_aligned(size) : nullptr;
  if (memory == nullptr) {
    throw Error(NNP_OUT_OF_MEMORY,
                formatted("no memory for a model of {} bytes; free some, or map its file with "
                          "NNP_LOAD_MAP (--map)",
                          {size}),
                size);
  }
  return {{memory, size}, Owner::Heap};
}

FileBytes::~FileBytes() {
  if (owner_ == Owner::Mapping) OpenFile::unmap(bytes_);
  if (owner_ == Owner::Heap) free_aligned(writable().data(), bytes_.size());
}

}  // namespace nnplay::player
