// The bytes of a model's file, wherever they are kept.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace nnplay::player {

/// Bytes that begin on a cache line.
class FileBytes {
 public:
  /// To be filled through `writable`. Throws NNP_OUT_OF_MEMORY.
  static FileBytes allocate(size_t size);
  /// Takes over what OpenFile::map has given.
  static FileBytes own_mapping(std::span<const std::byte> mapping) {
    return {mapping, Owner::Mapping};
  }
  /// Throws NNP_INVALID_ARGUMENT if they are not aligned.
  static FileBytes borrow(std::span<const std::byte> bytes);

  FileBytes(FileBytes&& other) noexcept
      : bytes_(other.bytes_), owner_(std::exchange(other.owner_, Owner::Caller)) {}
  ~FileBytes();

  std::span<const std::byte> bytes() const { return bytes_; }
  /// Only of what `allocate` has made.
  std::span<std::byte> writable() { return {const_cast<std::byte*>(bytes_.data()), bytes_.size()}; }
  bool mapped() const { return owner_ == Owner::Mapping; }

 private:
  enum class Owner { Caller, Mapping, Heap };

  FileBytes(std::span<const std::byte> bytes, Owner owner) : bytes_(bytes), owner_(owner) {}

  std::span<const std::byte> bytes_;
  Owner owner_;
};

}  // namespace nnplay::player
