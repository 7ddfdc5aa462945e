// The choices that the mutators make.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>

/// libFuzzer's own mutation of bytes.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace nnplay::fuzz {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  /// 0 if `count` is.
  size_t below(size_t count) { return count == 0 ? 0 : random_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }

  /// Of a list that is not empty.
  auto& pick(auto& list) { return list[below(std::size(list))]; }

  /// A neighbour of `old`, a small number, or one at which something overflows.
  int64_t integer(int64_t old) {
    const auto bits = static_cast<uint64_t>(old);
    switch (below(10)) {
      case 0: return static_cast<int64_t>(bits + below(5) - 2);
      case 1: return static_cast<int64_t>(one_in(2) ? bits * 2 : -bits);
      case 2: return static_cast<int64_t>(below(70));
      case 3: return static_cast<int64_t>((uint64_t{1} << below(64)) - below(2));
      case 4: {
        constexpr int64_t kEnds[] = {INT64_MAX, INT64_MIN, INT64_MIN + 1, INT32_MAX, INT32_MIN};
        return pick(kEnds);
      }
      case 5: return stirred(old);
      default: return static_cast<int64_t>(below(8)) - 2;
    }
  }

  float real(float old) {
    using Float = std::numeric_limits<float>;
    constexpr float kEdges[] = {0,
                                1,
                                0.5F,
                                2,
                                3,
                                1e-20F,
                                1e9F,
                                1e19F,
                                Float::denorm_min(),
                                Float::max(),
                                Float::infinity(),
                                Float::quiet_NaN()};
    if (one_in(4)) return stirred(old);
    return one_in(3) ? -pick(kEdges) : pick(kEdges);
  }

  template <class T>
  static T stirred(T value) {
    LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(&value), sizeof value, sizeof value);
    return value;
  }

  /// Changes one aligned byte, integer or float somewhere in `bytes`.
  void poke(void* bytes, size_t size) {
    const auto change = [&]<class T>(T value, const auto& changed) {
      if (size < sizeof value) return;
      std::byte* place = static_cast<std::byte*>(bytes) + below(size / sizeof value) * sizeof value;
      std::memcpy(&value, place, sizeof value);
      value = static_cast<T>(changed(value));
      std::memcpy(place, &value, sizeof value);
    };
    const auto as_integer = [&](int64_t old) { return integer(old); };
    switch (below(4)) {
      case 0: return change(uint8_t{}, as_integer);
      case 1: return change(int32_t{}, as_integer);
      case 2: return change(int64_t{}, as_integer);
      default: return change(float{}, [&](float old) { return real(old); });
    }
  }

 private:
  std::mt19937 random_;
};

}  // namespace nnplay::fuzz
