#include "src/load/model_file.h"

#include <algorithm>
#include <array>

#include "src/base/message.h"
#include "src/platform/open_file.h"

namespace nnplay::player {
namespace {

/// Small enough to be still in the L2 cache when the checksum reads it, and large enough for the
/// system call not to count.
constexpr size_t kChunkBytes = size_t{256} << 10;
static_assert(kChunkBytes % kAlignment == 0, "the checksum takes whole cache lines");

constexpr std::string_view kInMemory = "the model in memory";

ModelFile use_in_place(FileBytes storage, std::string_view name, uint32_t flags) {
  const std::span<const std::byte> file = storage.bytes();
  const FileHeader header = read_header(file, file.size(), name);
  const Sections sections = find_sections(file, header, name);
  if ((flags & NNP_LOAD_VERIFY_WEIGHTS) != 0) {
    check_weights(Checksum::of(sections.weights), header, name);
  }
  return {std::move(storage), sections};
}

/// `fill(to)` gives the file's next bytes. The header comes first, so that what is no model is
/// refused before any memory is spent on it.
template <class Fill>
ModelFile copy_and_check(size_t size, std::string_view name, const Fill& fill) {
  std::array<std::byte, sizeof(FileHeader)> start = {};
  const std::span first_bytes(start.data(), std::min(size, start.size()));
  fill(first_bytes);
  const FileHeader header = read_header(first_bytes, size, name);

  FileBytes storage = FileBytes::allocate(size);
  const std::span<std::byte> file = storage.writable();
  Prefaulter prefaulter(file);
  prefaulter.reach(start.size());
  std::copy_n(start.data(), start.size(), file.data());
  Checksum weights;
  size_t checked = header.weights.offset;
  const size_t weights_end = header.weights.offset + header.weights.size;
  for (size_t filled = start.size(); filled < size;) {
    const size_t count = std::min(kChunkBytes, size - filled);
    prefaulter.reach(filled + count);
    fill(file.subspan(filled, count));
    filled += count;
    const size_t arrived = std::clamp(filled, checked, weights_end);
    weights.add(file.subspan(checked, arrived - checked));
    checked = arrived;
  }
  const Sections sections = find_sections(file, header, name);
  check_weights(weights.value(), header, name);
  return {std::move(storage), sections, prefaulter.pages()};
}

}  // namespace

ModelFile load_file(const char* path, uint32_t flags) {
  const std::string name = formatted("\"{}\"", {path});
  const OpenFile file(path);
  const size_t size = file.size();
  // An empty file cannot be mapped, nor can any on some file systems.
  if (const std::byte* mapping = (flags & NNP_LOAD_MAP) != 0 ? file.map(size) : nullptr) {
    return use_in_place(FileBytes::own_mapping({mapping, size}), name, flags);
  }
  return copy_and_check(size, name, [&](std::span<std::byte> to) {
    while (!to.empty()) {
      const size_t count = file.read_some(to);
      if (count == 0) file.fail_because("it shrank while it was being read");
      to = to.subspan(count);
    }
  });
}

ModelFile load_memory(std::span<const std::byte> bytes, uint32_t flags) {
  if ((flags & NNP_LOAD_BORROW) != 0)
    return use_in_place(FileBytes::borrow(bytes), kInMemory, flags);
  return copy_and_check(bytes.size(), kInMemory, [&](std::span<std::byte> to) {
    std::copy_n(bytes.data(), to.size(), to.data());
    bytes = bytes.subspan(to.size());
  });
}

ModelFile load_written(uint64_t size, nnp_file_writer write, void* context, uint32_t flags) {
  FileBytes storage = FileBytes::allocate(std::min<uint64_t>(size, SIZE_MAX));
  Prefaulter prefaulter(storage.writable());
  prefaulter.reach(size);
  if (write(context, storage.writable().data(), size) != 0) {
    fail(NNP_CANCELLED, "the model's writer gave up");
  }
  ModelFile file = use_in_place(std::move(storage), kInMemory, flags);
  file.pages = prefaulter.pages();
  return file;
}

}  // namespace nnplay::player
