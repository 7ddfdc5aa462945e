// Makes a map kernel of a formula on Packs. Only the innermost loop is compiled for each.
#pragma once

#include "kernels/map.h"
#include "kernels/simd/typed/pack.h"

namespace nnplay::NNP_ISA {

/// Whole Packs of a row. An operand with one value for the row does not advance.
struct PackRun {
  const std::byte* from[3];
  int64_t advance[3];
  std::byte* to;
  int64_t packs;
};

struct PackLoop {
  void (*run)(const nnp_map_block& block, const PackRun& run);
  uint8_t operands;
  uint8_t count;
  /// Of the elements of the three operands, and of the result.
  uint8_t sizes[4];
};

void run_block(const nnp_map_block& block, PackLoop loop);

/// What a formula may use.
template <class X, class Y>
struct PackArguments {
  X x;
  Y y;
  Y z;
  const nnp_map_block& block;
};

/// Puts the portable kernel's results in the lanes of `results` that are not `valid`, so that no
/// lane's depends on its neighbours.
void mend_lanes(const nnp_map_block& block, const void* x, const void* y, const int32_t* valid,
                int count, int size, void* results);

template <class P, class Mask, class X, class Y>
[[gnu::always_inline]] inline P where_valid(P fast, Mask valid, const PackArguments<X, Y>& a) {
  if (all_of(valid)) [[likely]] {
    return fast;
  }
  const X x = a.x;
  const Y y = a.y;
  const auto lanes = as<int32_t>(valid);
  P mended = fast;
  mend_lanes(a.block, &x, &y, reinterpret_cast<const int32_t*>(&lanes), kCountOf<P>,
             sizeof(ElementOf<P>), &mended);
  return mended;
}

/// The result is an R, the first operand an X, and the others are Ys. The formula may use Packs of
/// Wide too.
template <class R, class X, class Y, int kOperands, class Formula, class Wide = R>
struct PackKernel {
  static constexpr int kCount =
      kPackBytes / std::max({sizeof(R), sizeof(X), sizeof(Y), sizeof(Wide)});

  [[gnu::flatten]] static void run(const nnp_map_block& block, const PackRun& given) {
    const std::byte* x = given.from[0];
    const std::byte* y = given.from[1];
    const std::byte* z = given.from[2];
    const auto [x_step, y_step, z_step] = given.advance;
    constexpr size_t kResultBytes = kCount * sizeof(R);
#pragma GCC unroll 1
    for (std::byte *to = given.to, *end = to + given.packs * kResultBytes; to != end;
         to += kResultBytes) {
      PackArguments<Pack<X, kCount>, Pack<Y, kCount>> a{
          load_pack<Pack<X, kCount>>(x), {}, {}, block};
      if (kOperands > 1) a.y = load_pack<Pack<Y, kCount>>(std::exchange(y, y + y_step));
      if (kOperands > 2) a.z = load_pack<Pack<Y, kCount>>(std::exchange(z, z + z_step));
      x += x_step;
      store_pack(to, as<R>(Formula{}(a)));
    }
  }

  static void kernel(const nnp_map_block* block) {
    run_block(*block, {run, kOperands, kCount, {sizeof(X), sizeof(Y), sizeof(Y), sizeof(R)}});
  }
};

/// The kernel of a formula in `a`, the PackArguments.
#define NNP_PACK_KERNEL(R, X, Y, operands, ...) \
  (&PackKernel<R, X, Y, operands, decltype([](const auto& a) { return __VA_ARGS__; })>::kernel)

/// Null if there is none.
nnp_map_kernel find_real_function(nnp_function function, nnp_element lane);

}  // namespace nnplay::NNP_ISA
