#include "converter/backend/emit/file.h"

#include <algorithm>
#include <span>

#include "converter/backend/emit/oldest_player.h"
#include "converter/backend/emit/serialize.h"
#include "converter/base/atomic_file.h"
#include "converter/base/error.h"
#include "converter/base/progress.h"
#include "schema/file_header.h"

namespace nnplay::converter {
namespace {

using Bytes = std::span<const std::byte>;

/// Small enough to be still in the cache when it is summed and written.
constexpr size_t kWrittenAtOnce = 1 << 20;
constexpr size_t kFlushedAtOnce = 64 << 20;

int64_t weight_bytes(const Serialized& serialized) {
  int64_t total = 0;
  for (const Buffer* buffer : serialized.weights) total += aligned_size(buffer->bytes.value());
  return total;
}

uint64_t size_of_file(const Serialized& serialized) {
  return sizeof(FileHeader) + serialized.program.size() + weight_bytes(serialized);
}

/// Gives `append` all that follows the header, and returns the header.
FileHeader write_sections(const Serialized& serialized, const std::function<void(Bytes)>& append,
                          const WriteProgress& progress) {
  FileHeader header{.magic = kFileMagic, .format_version = kFormatVersion};
  header.oldest_player = oldest_player(serialized.program);
  header.program = {sizeof header, serialized.program.size(), Checksum::of(serialized.program)};
  header.weights.offset = header.program.offset + header.program.size;
  append(serialized.program);

  const int64_t total = weight_bytes(serialized);
  Checksum checksum;
  const auto append_weights = [&](Bytes bytes) {
    ProgressInForce::heartbeat();
    checksum.add(bytes);
    append(bytes);
    header.weights.size += bytes.size();
    if (progress && total > 0) progress(static_cast<double>(header.weights.size) / total);
  };
  // The checksum takes whole lines, so what is left over waits for the next part.
  const auto append_whole_lines = [&](Bytes bytes) {
    const size_t whole = bytes.size() / kAlignment * kAlignment;
    for (size_t at = 0; at < whole; at += kWrittenAtOnce) {
      append_weights(bytes.subspan(at, std::min(kWrittenAtOnce, whole - at)));
    }
    return std::vector(bytes.begin() + static_cast<ptrdiff_t>(whole), bytes.end());
  };
  std::vector<std::byte> pending;
  const Room room = [&](int64_t size) {
    if (pending.size() >= kWrittenAtOnce) {
      const std::vector<std::byte> rest = append_whole_lines(pending);
      pending.assign(rest.begin(), rest.end());
    }
    pending.resize(pending.size() + size);
    return pending.data() + pending.size() - size;
  };
  for (const Buffer* buffer : serialized.weights) {
    if (buffer->fill) {
      buffer->fill(room);
    } else {
      pending = append_whole_lines(buffer->tensor.bytes());
    }
    const std::vector<std::byte> rest = append_whole_lines(pending);
    pending.assign(rest.begin(), rest.end());
    pending.resize(aligned_size(std::ssize(pending)));
    append_weights(pending);
    pending.clear();
  }
  header.weights.checksum = checksum.value();
  header.header_checksum = checksum_of(header);
  return header;
}

FileSizes sizes_of(const FileHeader& header) {
  return {header.weights.offset + header.weights.size, header.weights.size};
}

}  // namespace

FileSizes write_file(const Program& program, const Interface& interface, const std::string& path,
                     const WriteProgress& progress) {
  AtomicFile file(path);
  uint64_t position = sizeof(FileHeader);
  const auto append = [&](Bytes bytes) {
    file.write(position, bytes);
    // In pieces, since nothing can interrupt the wait for the disk.
    if ((position + bytes.size()) / kFlushedAtOnce > position / kFlushedAtOnce) file.flush();
    position += bytes.size();
  };
  const FileHeader header = write_sections(serialize(program, interface), append, progress);
  file.write(0, std::as_bytes(std::span(&header, 1)));
  file.commit();
  return sizes_of(header);
}

uint64_t file_size(const Program& program, const Interface& interface) {
  return size_of_file(serialize(program, interface));
}

std::vector<std::byte> file_bytes(const Program& program, const Interface& interface,
                                  FileSizes* sizes) {
  const Serialized serialized = serialize(program, interface);
  std::vector<std::byte> file(sizeof(FileHeader));
  file.reserve(size_of_file(serialized));
  const auto append = [&](Bytes bytes) { file.insert(file.end(), bytes.begin(), bytes.end()); };
  const FileHeader header = write_sections(serialized, append, nullptr);
  std::memcpy(file.data(), &header, sizeof header);
  if (sizes != nullptr) *sizes = sizes_of(header);
  return file;
}

Model loaded_model(const Program& program, const Interface& interface, Model::Layers layers,
                   FileSizes& sizes) {
  const Serialized serialized = serialize(program, interface);
  const auto write = [&](std::span<std::byte> file) {
    std::byte* end = file.data() + sizeof(FileHeader);
    const auto append = [&](Bytes bytes) {
      if (std::ssize(bytes) > file.data() + file.size() - end)
        refuse("weights outgrew their buffer");
      end = std::ranges::copy(bytes, end).out;
    };
    const FileHeader header = write_sections(serialized, append, nullptr);
    std::memcpy(file.data(), &header, sizeof header);
    sizes = sizes_of(header);
  };
  return {static_cast<size_t>(size_of_file(serialized)), write, 0, layers};
}

}  // namespace nnplay::converter
