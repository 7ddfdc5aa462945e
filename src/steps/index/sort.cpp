// The Sort step. To find the first k of many, it sifts them through a short list of candidates.
#include <algorithm>

#include "src/steps/combine.h"
#include "src/steps/contract.h"
#include "src/steps/index/ranked.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

constexpr double kNsPerItemSifted = 1;
constexpr double kNsPerItemSorted = 40;
/// Room for candidates beyond 2k, so that the list is seldom cut, unless that is one insertion.
constexpr int64_t kSpareCandidates = 16;

/// What every row has in common. Strides count elements.
struct Row {
  int64_t items = 0;
  int64_t item_stride = 0;
  int64_t keys = 0;
  int64_t key_stride = 0;
  int64_t wanted = 0;
  /// The length of the list of candidates.
  int64_t room = 0;
  bool descending = false;

  bool sifts() const { return keys == 1 && (items < kFewestRadixSorted || wanted < items / 8); }

  template <class T>
  uint64_t key(T x) const {
    return descending ? ~key_of(x) : key_of(x);
  }
};

/// Sorts by one key. Whenever the list is full it is cut to the best k, and from then on an item
/// must beat the last of those to enter, which few do.
template <class T>
void sift(const Row row, const T* x, Ranked* list) {
  int64_t count = 0;
  int64_t item = 0;
  const auto enter = [&] { list[count++] = {row.key(x[item * row.item_stride]), item}; };
  for (; item < row.room; ++item) enter();
  while (item < row.items) {
    select_first(list, count, row.wanted);
    count = row.wanted;
    const Ranked last = list[count - 1];
    const T bar = x[last.position * row.item_stride];
    for (; item < row.items && count < row.room; ++item) {
      const T value = x[item * row.item_stride];
      // The plain comparison is the quick one; the keys settle what it cannot, which is NaN.
      if (row.descending ? value <= bar : value >= bar) [[likely]] {
        continue;
      }
      if (row.key(value) < last.key) enter();
    }
  }
  sort_first(list, count, row.wanted);
}

/// Sorts stably by each key in turn, from the last to the first.
template <class T>
void sort_by_keys(const Row& row, const T* x, const Frame& frame, int thread) {
  auto* const list = frame.scratch<Ranked>(thread);
  auto* const order = reinterpret_cast<int64_t*>(list + 2 * row.items);
  for (int64_t i = 0; i < row.items; ++i) list[i].position = i;
  for (int64_t key = row.keys - 1; key >= 0; --key) {
    for (int64_t i = 0; i < row.items; ++i) {
      order[i] = list[i].position;
      list[i] = {row.key(x[order[i] * row.item_stride + key * row.key_stride]), i};
    }
    sort_all(list, list + row.items, row.items, frame, thread);
    for (int64_t i = 0; i < row.items; ++i) list[i].position = order[list[i].position];
  }
}

/// Leaves the wanted items at the front of the thread's scratch, in order.
template <class T>
void rank_row(const Row& row, const std::byte* data, int64_t offset, const Frame& frame,
              int thread) {
  const T* x = reinterpret_cast<const T*>(data) + offset;
  row.sifts() ? sift(row, x, frame.scratch<Ranked>(thread)) : sort_by_keys(row, x, frame, thread);
}

class SortStep final : public Step {
 public:
  explicit SortStep(const schema::Sort& operation) : row_{.descending = operation.descending()} {}

  [[gnu::cold]] void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor y = binder.write(operands::kY);
    const int axis = y.rank - 1;
    require(axis >= 0 && x.rank == y.rank + 1 && y.type == ElementType::I64 &&
                std::equal(x.extent.begin(), x.extent.begin() + axis, y.extent.begin()) &&
                y.extent[axis] <= x.extent[axis],
            "a sort turns [..., n, w] into int64 [..., k], with k at most n");
    rank_row_ = for_arithmetic_type(x.type, []<class T>(T) { return &rank_row<T>; });
    if (y.elements() == 0) return;

    x_ = x.address;
    y_ = y.address;
    y_stride_ = y.stride[axis];
    row_.items = x.extent[axis];
    row_.item_stride = x.stride[axis];
    row_.keys = x.extent[axis + 1];
    row_.key_stride = x.stride[axis + 1];
    row_.wanted = y.extent[axis];
    const int64_t spare =
        row_.wanted <= kMostInserted ? 1 : checked_add(row_.wanted, kSpareCandidates);
    row_.room = std::min(row_.items, checked_add(row_.wanted, spare));
    binder.need_scratch(row_.sifts()
                            ? checked_mul(row_.room, sizeof(Ranked))
                            : checked_mul(row_.items, 2 * sizeof(Ranked) + sizeof(int64_t)));
    rows_ = {};
    for (int i = 0; i < axis; ++i) rows_.push(x.extent[i], {x.stride[i], y.stride[i]});
    split_ = Split(rows_.trips(),
                   static_cast<double>(row_.items) * kNsPerItemSifted +
                       static_cast<double>(row_.room) * kNsPerItemSorted,
                   binder.threads());
  }

  void run(const Frame& frame) override {
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      auto* const list = frame.scratch<Ranked>(thread);
      rows_.for_each(split_.begin(task), split_.end(task), [&](const Loops<2>::Offsets& at) {
        rank_row_(row_, frame.at(x_), at[0], frame, thread);
        int64_t* const y = frame.at<int64_t>(y_) + at[1];
        for (int64_t i = 0; i < row_.wanted; ++i) y[i * y_stride_] = list[i].position;
      });
    });
  }

  std::string describe() const override { return row_.descending ? "descending" : "ascending"; }

 private:
  Row row_;
  Address x_;
  Address y_;
  int64_t y_stride_ = 0;
  Loops<2> rows_;
  Split split_;
  void (*rank_row_)(const Row&, const std::byte*, int64_t, const Frame&, int) = nullptr;
};

}  // namespace

template <>
Contract<schema::Sort> contract() {
  return {construct<SortStep>, no_enums, x_as_if_stored};
}

}  // namespace nnplay::player
