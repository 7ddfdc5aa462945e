// Reductions of other types than float32, and the searches and scans that run across columns.
#include "kernels/simd/typed/pack.h"
#include "kernels/simd/typed/typed.h"

namespace nnplay::NNP_ISA {
namespace {

template <nnp_reduce_op kOp, class P>
P combined(P x, P y) {
  if constexpr (kOp == NNP_REDUCE_SUM) return x + y;
  if constexpr (kOp == NNP_REDUCE_PRODUCT) return x * y;
  return kOp == NNP_REDUCE_MAX ? greater(x, y) : lesser(x, y);
}

/// Calls `visit(at, P())` for whole Packs P of so many Ts, and then for the Ts that are left.
template <class T, int kCount = kCountOf<Pack<T>>, class Visit>
[[gnu::always_inline]] inline void for_each_pack(int64_t count, const Visit& visit) {
  int64_t at = 0;
#pragma GCC unroll 1
  for (; at + kCount <= count; at += kCount) visit(at, Pack<T, kCount>{});
#pragma GCC unroll 1
  for (; at < count; ++at) visit(at, Pack<T, 1>{});
}

template <nnp_reduce_op kOp, class T>
[[gnu::flatten]] void along(const nnp_reduction* reduction, const void* values, void* results) {
  using P = Pack<T>;
  constexpr int64_t kCount = kCountOf<P>;
  constexpr int kChains = 4;
  const nnp_reduction shape = *reduction;
  for (int64_t j = 0; j < shape.count; ++j) {
    const T* x = static_cast<const T*>(values) + j * shape.stride;
    Pack<T, 1> total{*x};
    int64_t at = 1;
    if (shape.length >= kChains * kCount) {
      P chains[kChains];
      unrolled<kChains>([&](int i) { chains[i] = load_pack<P>(x + i * kCount); });
#pragma GCC unroll 1
      for (at = kChains * kCount; at + kChains * kCount <= shape.length; at += kChains * kCount) {
        unrolled<kChains>([&](int i) {
          chains[i] = combined<kOp>(chains[i], load_pack<P>(x + at + i * kCount));
        });
      }
#pragma GCC unroll 1
      for (; at + kCount <= shape.length; at += kCount) {
        chains[0] = combined<kOp>(chains[0], load_pack<P>(x + at));
      }
      const auto combine = [](auto left, auto right) { return combined<kOp>(left, right); };
      total = reduce_pack(combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])),
                          combine);
    }
#pragma GCC unroll 1
    for (; at < shape.length; ++at) total = combined<kOp>(total, Pack<T, 1>{x[at]});
    static_cast<T*>(results)[j] = total[0];
  }
}

template <nnp_reduce_op kOp, class T>
[[gnu::flatten]] void across(const nnp_reduction* reduction, const void* values, void* results) {
  const nnp_reduction shape = *reduction;
  const T* x = static_cast<const T*>(values);
  T* y = static_cast<T*>(results);
  std::memmove(y, x, shape.count * sizeof(T));
  for (int64_t i = 1; i < shape.length; ++i) {
    x += shape.stride;
    for_each_pack<T>(shape.count, [&]<class P>(int64_t at, P) {
      store_pack(y + at, combined<kOp>(load_pack<P>(y + at), load_pack<P>(x + at)));
    });
  }
}

template <nnp_reduce_op kOp, class T>
[[gnu::flatten]] void find_across(const nnp_reduction* reduction, int last, const void* values,
                                  int32_t* positions) {
  const nnp_reduction shape = *reduction;
  const int32_t step = last != 0 ? -1 : 1;
  auto position = static_cast<int32_t>(last != 0 ? shape.length - 1 : 0);
  const auto row = [&] { return static_cast<const T*>(values) + position * shape.stride; };
  T best[NNP_MOST_SEARCHED];
  std::copy_n(row(), shape.count, best);
  std::fill_n(positions, shape.count, position);
  for (int64_t left = shape.length - 1; left > 0; --left) {
    position += step;
    for_each_pack<T>(shape.count, [&, x = row()]<class P>(int64_t at, P) {
      const P value = load_pack<P>(x + at);
      const P held = load_pack<P>(best + at);
      // NOLINTNEXTLINE(misc-redundant-expression): a NaN wins, unless one is held
      const auto stays = (kOp == NNP_REDUCE_MAX ? value <= held : value >= held) | (held != held);
      store_pack(best + at, stays ? held : value);
      const auto before = load_pack<Pack<int32_t, kCountOf<P>>>(positions + at);
      store_pack(positions + at, as<int32_t>(stays) ? before : position);
    });
  }
}

/// Total is what T's running totals are kept in.
template <nnp_reduce_op kOp, class T, class Total>
[[gnu::flatten]] void scan_across(const nnp_reduction* reduction, const void* values, void* results,
                                  int64_t results_stride) {
  const nnp_reduction shape = *reduction;
  const T* x = static_cast<const T*>(values);
  T* y = static_cast<T*>(results);
  Total totals[NNP_MOST_SCANNED];
  std::fill_n(totals, shape.count, kOp == NNP_REDUCE_PRODUCT ? 1 : 0);
  for (int64_t i = 0; i < shape.length; ++i, x += shape.stride, y += results_stride) {
    for_each_pack<T, kCountOf<Pack<Total>>>(shape.count, [&]<class P>(int64_t at, P) {
      const auto value = as<Total>(load_pack<P>(x + at));
      const auto total = combined<kOp>(load_pack<Pack<Total, kCountOf<P>>>(totals + at), value);
      store_pack(totals + at, total);
      store_pack(y + at, as<T>(total));
    });
  }
}

/// Integers are unsigned here, so that they wrap.
template <class T>
nnp_typed_reduction sums_of() {
  return {along<NNP_REDUCE_SUM, T>, across<NNP_REDUCE_SUM, T>, nullptr,
          scan_across<NNP_REDUCE_SUM, T, T>};
}

template <nnp_reduce_op kOp>
nnp_typed_reduction extremes_of(nnp_element type) {
  switch (type) {
    case NNP_ElementF32: return {.find_across = find_across<kOp, float>};
    case NNP_ElementF64: return {along<kOp, double>, across<kOp, double>, find_across<kOp, double>};
    case NNP_ElementI32:
      return {along<kOp, int32_t>, across<kOp, int32_t>, find_across<kOp, int32_t>};
    case NNP_ElementI64: return {along<kOp, int64_t>, across<kOp, int64_t>};
    case NNP_ElementU8: return {along<kOp, uint8_t>, across<kOp, uint8_t>};
    case NNP_ElementI8: return {along<kOp, int8_t>, across<kOp, int8_t>};
    default: return {};
  }
}

}  // namespace

nnp_typed_reduction find_typed_reduction(nnp_reduce_op op, nnp_element type) {
  if (op == NNP_REDUCE_MAX) return extremes_of<NNP_REDUCE_MAX>(type);
  if (op == NNP_REDUCE_MIN) return extremes_of<NNP_REDUCE_MIN>(type);
  if (op == NNP_REDUCE_PRODUCT) {
    if (type == NNP_ElementF32)
      return {.scan_across = scan_across<NNP_REDUCE_PRODUCT, float, double>};
    return {};
  }
  switch (type) {
    case NNP_ElementF32: return {.scan_across = scan_across<NNP_REDUCE_SUM, float, double>};
    case NNP_ElementF64: return sums_of<double>();
    case NNP_ElementI32: return sums_of<uint32_t>();
    case NNP_ElementI64:
    case NNP_ElementU64: return sums_of<uint64_t>();
    default: return {};
  }
}

}  // namespace nnplay::NNP_ISA
