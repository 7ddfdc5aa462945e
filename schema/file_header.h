// The fixed header that a .nnp file begins with, and the checksum that it uses.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace nnplay {

static_assert(std::endian::native == std::endian::little, "files are used in place");

/// As in PNG, the high bit and the line ends show a transfer that treated the file as text.
inline constexpr std::array<char, 8> kFileMagic = {'\x89', 'N', 'N', 'P', '\r', '\n', '\x1a', '\n'};
inline constexpr uint32_t kFormatVersion = 1;

/// Sections, weights and arena buffers start on cache lines, and sections are padded to them.
inline constexpr int64_t kAlignment = 64;

struct Section {
  uint64_t offset;
  uint64_t size;
  uint64_t checksum;
};

/// A release of nnplay: major, minor, patch.
using Release = std::array<uint16_t, 3>;

/// releases.h lists what later ones added.
inline constexpr Release kFirstRelease = {1, 0, 0};

/// Every format keeps `magic`, `format_version` and `oldest_player` where they are.
struct FileHeader {
  std::array<char, 8> magic;
  uint32_t format_version;
  /// The low half of the checksum of this header, taken with this field at zero.
  uint32_t header_checksum;
  Section program;
  Section weights;
  /// An older release refuses the file, and asks for this one.
  Release oldest_player = kFirstRelease;
  /// Written as zeros, and not read.
  std::array<uint8_t, 58> reserved = {};
};
static_assert(sizeof(FileHeader) == 2 * kAlignment &&
              std::has_unique_object_representations_v<FileHeader>);

/// Detects damage, not tampering. Four independent lanes keep it at the speed of memory.
class Checksum {
 public:
  /// `bytes` must be a multiple of 32 long.
  void add(std::span<const std::byte> bytes) {
    // Four variables stay in registers, where a loop over the array goes through memory.
    auto [a, b, c, d] = lanes_;
    for (size_t at = 0; at + sizeof lanes_ <= bytes.size(); at += sizeof lanes_) {
      const std::byte* words = bytes.data() + at;
      a = mix(a, word_at(words));
      b = mix(b, word_at(words + 8));
      c = mix(c, word_at(words + 16));
      d = mix(d, word_at(words + 24));
    }
    lanes_ = {a, b, c, d};
  }

  uint64_t value() const {
    return mix(mix(mix(mix(0, lanes_[0]), lanes_[1]), lanes_[2]), lanes_[3]);
  }

  static uint64_t of(std::span<const std::byte> bytes) {
    Checksum checksum;
    checksum.add(bytes);
    return checksum.value();
  }

 private:
  static uint64_t word_at(const std::byte* bytes) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  static uint64_t mix(uint64_t state, uint64_t word) {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    return std::rotl((state ^ word) * kGoldenRatio, 31);
  }

  std::array<uint64_t, 4> lanes_ = {1, 2, 3, 4};
};

inline uint32_t checksum_of(FileHeader header) {
  header.header_checksum = 0;
  return static_cast<uint32_t>(Checksum::of(std::as_bytes(std::span(&header, 1))));
}

}  // namespace nnplay
