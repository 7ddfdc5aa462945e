// The copy kernel against a loop over the elements, in every layout that it treats specially.
#include "kernels/copy.h"

#include <array>
#include <cstring>

#include "tests/kernels/kernel_sets.h"

namespace nnplay::test {
namespace {

/// A matrix of random bytes in a guarded buffer that it just fills.
struct Matrix {
  Matrix(const nnp_copy_block& block, int64_t down, int64_t along, std::mt19937& random)
      : first((std::max<int64_t>(-down, 0) * (block.rows - 1) +
               std::max<int64_t>(-along, 0) * (block.columns - 1)) *
              block.size),
        bytes((std::abs(down) * (block.rows - 1) + std::abs(along) * (block.columns - 1) + 1) *
              block.size) {
    for (uint8_t& byte : bytes) byte = random();
  }

  int64_t first;
  Guarded<uint8_t> bytes;
};

class CopyKernels : public KernelTest {
 protected:
  /// `layout(rows, columns)` gives x's row and column strides, and then y's.
  void check(std::array<int64_t, 4> (*layout)(int64_t, int64_t)) {
    for (const int64_t size : {1, 2, 4, 8}) {
      for (const int64_t rows : {1, 2, 3, 4, 7, 8, 19, 35, 70}) {
        for (const int64_t columns : {1, 2, 3, 4, 5, 8, 17, 33, 259}) {
          const auto [x_down, x_along, y_down, y_along] = layout(rows, columns);
          const nnp_copy_block block = {size, rows, columns, x_down, x_along, y_down, y_along};
          const Matrix x(block, x_down, x_along, random_);
          const Matrix y(block, y_down, y_along, random_);
          std::vector<uint8_t> expected(y.bytes.begin(), y.bytes.end());
          for (int64_t row = 0; row < rows; ++row) {
            for (int64_t column = 0; column < columns; ++column) {
              std::memcpy(&expected[y.first + (row * y_down + column * y_along) * size],
                          &x.bytes[x.first + (row * x_down + column * x_along) * size], size);
            }
          }
          kernels().copy->copy(&block, &x.bytes[x.first], &y.bytes[y.first]);
          ASSERT_TRUE(std::ranges::equal(y.bytes, expected))
              << rows << " by " << columns << " of " << size << " bytes";
        }
      }
    }
  }
};

using Strides = std::array<int64_t, 4>;

TEST_P(CopyKernels, CopiesAndRepeatsRows) {
  check([](int64_t, int64_t columns) { return Strides{columns + 1, 1, columns + 2, 1}; });
  check([](int64_t, int64_t columns) { return Strides{0, 1, columns, 1}; });
}

TEST_P(CopyKernels, Fills) {
  check([](int64_t, int64_t columns) { return Strides{0, 0, columns + 1, 1}; });
  check([](int64_t, int64_t columns) { return Strides{1, 0, columns, 1}; });
}

TEST_P(CopyKernels, Reverses) {
  check([](int64_t, int64_t columns) { return Strides{columns, -1, columns, 1}; });
  check([](int64_t, int64_t columns) { return Strides{-columns, 1, columns, 1}; });
}

TEST_P(CopyKernels, TransposesAndInterleaves) {
  check([](int64_t rows, int64_t columns) { return Strides{1, rows, columns, 1}; });
  check([](int64_t rows, int64_t columns) { return Strides{1, rows + 1, columns, 1}; });
  check([](int64_t rows, int64_t columns) { return Strides{1, -rows, columns + 1, 1}; });
}

TEST_P(CopyKernels, TakesAnyStrides) {
  check([](int64_t, int64_t columns) { return Strides{3 * columns, -3, 2 * columns, 2}; });
  check([](int64_t rows, int64_t columns) { return Strides{columns, 1, 1, rows}; });
}

NNP_TEST_EVERY_SET(CopyKernels);

}  // namespace
}  // namespace nnplay::test
