// What every kernel test uses: a fixture that runs it on each set that the CPU offers, and buffers
// that fault if a kernel strays past their end.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/product_kernel.h"
#include "kernels/sets.h"
#include "tests/system/system.h"

namespace nnplay::test {

/// What lies between the rows of a result, and must still be there afterwards.
inline constexpr float kUntouched = 12345;

/// Every table that this CPU runs, the best first.
inline std::vector<const nnp_kernels*> kernel_tables() {
  std::vector<const nnp_kernels*> tables;
  for (const auto& [kernels, runs_here] : kKernelTables) {
    if (runs_here()) tables.push_back(kernels);
  }
  return tables;
}

/// The best table of each set. Its others differ only in the integer product.
inline std::vector<const nnp_kernels*> kernel_sets() {
  std::vector<const nnp_kernels*> sets;
  for (const nnp_kernels* table : kernel_tables()) {
    if (sets.empty() || std::string_view(sets.back()->name) != table->name) sets.push_back(table);
  }
  return sets;
}

inline std::string name_of(const testing::TestParamInfo<const nnp_kernels*>& table) {
  const bool best = std::ranges::count(kernel_sets(), table.param) != 0;
  return std::string(table.param->name) + (best ? "" : "_without_dot");
}

class KernelTest : public testing::TestWithParam<const nnp_kernels*> {
 protected:
  static const nnp_kernels& kernels() { return *GetParam(); }

  /// The kernel of that name, which the list must have.
  static const nnp_product_kernel& named(const nnp_product_kernel* list, std::string_view name) {
    while (list->name != name) ++list;
    return *list;
  }

  /// Seeded, and uniform between `low` and `high`.
  void randomise(std::span<float> values, float low = -1, float high = 1) {
    std::uniform_real_distribution<float> distribution(low, high);
    for (float& value : values) value = distribution(random_);
  }

  std::mt19937 random_{1};
};

#define NNP_TEST_EVERY_SET(Suite)                                                         \
  INSTANTIATE_TEST_SUITE_P(Sets, Suite, testing::ValuesIn(::nnplay::test::kernel_sets()), \
                           ::nnplay::test::name_of)
/// For suites that reach the integer product.
#define NNP_TEST_EVERY_TABLE(Suite)                                                         \
  INSTANTIATE_TEST_SUITE_P(Sets, Suite, testing::ValuesIn(::nnplay::test::kernel_tables()), \
                           ::nnplay::test::name_of)

/// `count` elements that end where an inaccessible page begins.
template <class T>
class Guarded : public std::span<T> {
 public:
  explicit Guarded(size_t count, T value = {}) : bytes_(count * sizeof(T)) {
    std::span<T>::operator=({static_cast<T*>(bytes_.data()), count});
    std::fill(this->begin(), this->end(), value);
  }

 private:
  GuardedBytes bytes_;
};

}  // namespace nnplay::test
