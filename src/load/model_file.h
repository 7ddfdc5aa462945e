// Brings a model's file into memory as the NNP_LOAD_ flags ask, and checks it.
//
// By default the bytes are read or copied, and the weights are checked on the way, so the model
// depends on nothing outside it. A mapped file and borrowed memory are used where they lie, and
// their weights are checked only on request, since that reads them all.
#pragma once

#include <cstdint>
#include <span>

#include "nnplay/nnplay.h"
#include "src/load/sections.h"
#include "src/platform/file_bytes.h"
#include "src/platform/pages.h"

namespace nnplay::player {

struct ModelFile {
  FileBytes storage;
  /// They lie in `storage`.
  Sections sections;
  /// Small if the system was slow to give huge ones for `storage`.
  Pages pages = Pages::Huge;
};

/// `path` is UTF-8.
ModelFile load_file(const char* path, uint32_t flags);
ModelFile load_memory(std::span<const std::byte> bytes, uint32_t flags);
ModelFile load_written(uint64_t size, nnp_file_writer write, void* context, uint32_t flags);

}  // namespace nnplay::player
