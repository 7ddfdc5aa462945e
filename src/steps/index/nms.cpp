// The Nms step: greedy non-maximum suppression, with each class of each image as a task.
#include <algorithm>
#include <cstring>

#include "kernels/portable/selection.h"
#include "src/steps/contract.h"
#include "src/steps/index/ranked.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

/// Most scores are below the floor and cost only a comparison.
constexpr double kNsPerScore = 2;
/// Candidates are sorted a batch at a time, each twice the last, since the output is often full
/// long before they run out.
constexpr int64_t kFirstBatch = 128;
/// Between two looks at whether the run is to stop.
constexpr int64_t kBoxesAtOnce = 256;
/// A candidate meets this many kept boxes at once, in a loop that the compiler makes vector code
/// of.
constexpr int kLanes = 8;

struct Box {
  float low[2];
  float high[2];
  float area;
};

/// Unused lanes are zero: boxes with no area, which overlap nothing.
struct BoxGroup {
  float low[2][kLanes];
  float high[2][kLanes];
  float area[kLanes];

  void set(int64_t lane, const Box& box) {
    if (lane == 0) *this = {};
    for (int axis = 0; axis < 2; ++axis) {
      low[axis][lane] = box.low[axis];
      high[axis][lane] = box.high[axis];
    }
    area[lane] = box.area;
  }

  bool suppresses(const Box& box, float most_overlap) const {
    int found = 0;
#pragma GCC unroll 1  // unrolled first, it would stay scalar
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto shared = [&](int axis) {
        const float from = low[axis][lane] > box.low[axis] ? low[axis][lane] : box.low[axis];
        const float to = high[axis][lane] < box.high[axis] ? high[axis][lane] : box.high[axis];
        return to - from;
      };
      const float height = shared(0);
      const float width = shared(1);
      const float both = height * width;
      const float overlap = both / (area[lane] + box.area - both);
      found |= int{height > 0} & int{width > 0} & int{overlap > most_overlap};
    }
    return found != 0;
  }
};

/// A row of the output.
struct Selection {
  int64_t image;
  int64_t category;
  int64_t box;
};

class NmsStep final : public Step {
 public:
  explicit NmsStep(const schema::Nms& operation) : centred_(operation.centred()) {}

  [[gnu::cold]] void bind(Binder& binder) override {
    using enum ElementType;
    boxes_ = binder.read(operands::nms::kBoxes);
    scores_ = binder.read(operands::nms::kScores);
    const Tensor most_overlap = binder.read(operands::nms::kMostOverlap);
    const Tensor score_floor = binder.optional_read(operands::nms::kScoreFloor);
    const Tensor selected = binder.write(operands::selection::kSelected);
    const Tensor count = binder.write(operands::selection::kCount);
    const int64_t images = scores_.extent[0];
    const int64_t classes = scores_.extent[1];
    const int64_t boxes = scores_.extent[2];
    most_kept_ = selected.extent[2];
    require(boxes_.is(F32, {images, boxes, 4}) && scores_.is(F32, {images, classes, boxes}) &&
                selected.is(I64, {images, classes, most_kept_, 3}) && selected.dense() &&
                most_kept_ <= boxes,
            "a suppression turns boxes [b, n, 4] and scores [b, c, n] into [b, c, m, 3]");
    require(
        most_overlap.is(F32, {}) && (!score_floor || score_floor.is(F32, {})) && count.is(I64, {}),
        "a suppression's thresholds and count are scalars of their types");
    most_overlap_ = most_overlap.address;
    score_floor_ = score_floor.address;
    selected_ = selected.address;
    count_ = count.address;

    split_ = {};
    if (selected.elements() == 0) return;
    split_ = Split(images * classes, static_cast<double>(boxes) * kNsPerScore, binder.threads());
    binder.need_scratch(checked_add(checked_mul(boxes, sizeof(Ranked)),
                                    checked_mul(divide_up(most_kept_, kLanes), sizeof(BoxGroup))));
    binder.need_shared_scratch(checked_mul(split_.items, sizeof(int64_t)));
  }

  void run(const Frame& frame) override {
    auto* const selected = frame.at<Selection>(selected_);
    auto* const counts = reinterpret_cast<int64_t*>(frame.shared_scratch);
    // Each task packs its rows at the start of its own part of the output; then the gaps close.
    const int64_t tasks = split_.items == 0 ? 0 : split_.tasks;
    frame.parallel_for(tasks, [&](int64_t task, int thread) {
      Selection* const rows = selected + split_.begin(task) * most_kept_;
      int64_t count = 0;
      for (int64_t item = split_.begin(task); item < split_.end(task); ++item) {
        count += select(frame, item, thread, rows + count);
      }
      counts[task] = count;
    });
    // Tasks that were left out have no count.
    if (frame.stopped()) return;
    int64_t total = 0;
    for (int64_t task = 0; task < tasks; ++task) {
      std::memmove(selected + total, selected + split_.begin(task) * most_kept_,
                   counts[task] * sizeof(Selection));
      total += counts[task];
    }
    *frame.at<int64_t>(count_) = total;
  }

 private:
  Box box_at(const float* numbers) const {
    float edge[4];
    nnp_box_edges(numbers, boxes_.stride[2], centred_, edge);
    return {{edge[0], edge[1]}, {edge[2], edge[3]}, (edge[2] - edge[0]) * (edge[3] - edge[1])};
  }

  /// Lists the boxes that score above the floor, and returns how many.
  int64_t find_candidates(const Frame& frame, const float* scores, Ranked* candidates) const {
    const bool all = !score_floor_;
    const float floor = all ? 0 : *frame.at<float>(score_floor_);
    const int64_t boxes = scores_.extent[2];
    const int64_t stride = scores_.stride[2];
    int64_t count = 0;
    for (int64_t box = 0; box < boxes; ++box) {
      const float score = scores[box * stride];
      if (all || score > floor) candidates[count++] = {~key_of(score), box};
    }
    return count;
  }

  /// Writes the rows of one class of one image, and returns how many.
  int64_t select(const Frame& frame, int64_t item, int thread, Selection* rows) const {
    auto* const candidates = frame.scratch<Ranked>(thread);
    const int64_t image = item / scores_.extent[1];
    const int64_t category = item % scores_.extent[1];
    const float* const boxes = frame.at<float>(boxes_.address) + image * boxes_.stride[0];
    const float* const scores =
        frame.at<float>(scores_.address) + image * scores_.stride[0] + category * scores_.stride[1];
    const float most_overlap = *frame.at<float>(most_overlap_);
    auto* const groups = reinterpret_cast<BoxGroup*>(candidates + scores_.extent[2]);

    const int64_t count = find_candidates(frame, scores, candidates);
    int64_t kept = 0;
    for (int64_t next = 0, sorted = 0; next < count && kept < most_kept_; ++next) {
      if (next % kBoxesAtOnce == kBoxesAtOnce - 1 && frame.stops(thread)) break;
      if (next == sorted) {
        sorted = std::min(count, 2 * sorted + kFirstBatch);
        sort_first(candidates + next, count - next, sorted - next);
      }
      const int64_t position = candidates[next].position;
      const Box box = box_at(boxes + position * boxes_.stride[1]);
      int64_t met = 0;
      while (met < kept && !groups[met / kLanes].suppresses(box, most_overlap)) met += kLanes;
      if (met < kept) continue;
      groups[kept / kLanes].set(kept % kLanes, box);
      rows[kept++] = {image, category, position};
    }
    return kept;
  }

  bool centred_;
  Tensor boxes_;
  Tensor scores_;
  Address most_overlap_;
  Address score_floor_;
  Address selected_;
  Address count_;
  int64_t most_kept_ = 0;
  Split split_;
};

}  // namespace

template <>
Contract<schema::Nms> contract() {
  return {construct<NmsStep>, no_enums, bounded_by_memory};
}

}  // namespace nnplay::player
