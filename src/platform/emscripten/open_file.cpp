// The module has no file system: its host reads the bytes. So no file is ever open.
#include "src/platform/open_file.h"

namespace nnplay::player {

OpenFile::OpenFile(const char* path) : path_(path) {
  fail_because("WebAssembly has no files; load the model from memory");
}

// NOLINTNEXTLINE(modernize-use-equals-default): other systems have a file to close
OpenFile::~OpenFile() {}

size_t OpenFile::size() const { return 0; }

size_t OpenFile::read_some(std::span<std::byte> /*to*/) const { return 0; }

const std::byte* OpenFile::map(size_t /*size*/) const { return nullptr; }

void OpenFile::unmap(std::span<const std::byte> /*mapping*/) {}

}  // namespace nnplay::player
