// The bytes of a model's file, wherever they are kept.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace nnplay::player {

/// Read-only bytes that begin on a cache line.
class FileBytes {
 public:
  /// These throw NNP_IO_ERROR or NNP_OUT_OF_MEMORY. Paths are UTF-8.
  static FileBytes map(const char* path);
  static FileBytes read(const char* path);
  static FileBytes copy(std::span<const std::byte> bytes);
  /// Throws NNP_INVALID_ARGUMENT if they are not aligned.
  static FileBytes borrow(std::span<const std::byte> bytes);

  FileBytes(FileBytes&& other) noexcept
      : bytes_(other.bytes_), owner_(std::exchange(other.owner_, Owner::Caller)) {}
  ~FileBytes();

  std::span<const std::byte> bytes() const { return bytes_; }
  bool mapped() const { return owner_ == Owner::Mapping; }

 private:
  enum class Owner { Caller, Mapping, Heap };

  FileBytes(std::span<const std::byte> bytes, Owner owner) : bytes_(bytes), owner_(owner) {}
  static FileBytes allocate(size_t size);
  std::byte* writable() const { return const_cast<std::byte*>(bytes_.data()); }

  std::span<const std::byte> bytes_;
  Owner owner_;
};

}  // namespace nnplay::player
