#include "src/steps/sequence/decoding.h"

namespace nnplay::player {
namespace {

using In = AttentionOperands;

/// A short cache has chunks enough for a few threads, and a long one has longer chunks.
constexpr int64_t kFewestChunkKeys = 64;
constexpr int64_t kUsualMostChunks = 16;
/// The keys or values that all of a band's rows read before any goes on: half of L1.
constexpr int64_t kPieceBytes = 24 << 10;
/// One core's time to bring in an element and multiply it.
constexpr double kCachedElementNs = 0.05;
/// The places in a row's result for a chunk: a nnp_weighing, and the weighted mean of the values.
enum { kLargest, kTotal, kMeans };

}  // namespace

void Decoding::bind(Binder& binder) {
  const int64_t heads = in_.heads.trips();
  bands_ = divide_up(heads, kMostBandRows / in_.queries);
  band_heads_ = divide_up(heads, bands_);
  const int64_t even = divide_up(in_.keys, kUsualMostChunks * kFewestChunkKeys) * kFewestChunkKeys;
  chunk_keys_ = std::min<int64_t>(even, NNP_MATRIX_PART_ROWS);
  chunks_ = divide_up(in_.keys, chunk_keys_);
  partial_size_ = kMeans + in_.value_size;

  // It never shrinks as a cache grows, so what was prepared for the last run serves all.
  const int64_t most_chunks =
      std::max(chunks_, std::min(divide_up(in_.keys, kFewestChunkKeys), kUsualMostChunks));
  binder.need_shared_scratch(checked_mul(checked_mul(heads * in_.queries, most_chunks),
                                         checked_mul(partial_size_, sizeof(float))));
  const int64_t rows = band_heads_ * in_.queries;
  binder.need_scratch(std::max(rows * chunk_keys_, chunks_) * int64_t{sizeof(float)});

  const double row_ns = kCachedElementNs * static_cast<double>(rows);
  split_ = Split(checked_mul(bands_, chunks_),
                 row_ns * static_cast<double>(chunk_keys_) *
                     static_cast<double>(in_.key_size + in_.value_size),
                 binder.threads());
  combining_ =
      Split(bands_, row_ns * static_cast<double>(chunks_ * partial_size_), binder.threads());
}

void Decoding::run(const Frame& frame) const {
  frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
    Band band;
    for (int64_t item = split_.begin(task), end = split_.end(task); item < end; ++item) {
      attend(frame, rows_of(frame, item / chunks_, band), item % chunks_,
             frame.scratch<float>(thread));
    }
  });
  if (frame.stopped()) return;
  frame.parallel_for(combining_.tasks, [&](int64_t task, int thread) {
    Band band;
    for (int64_t item = combining_.begin(task), end = combining_.end(task); item < end; ++item) {
      for (const Row& row : rows_of(frame, item, band))
        combine(frame, row, frame.scratch<float>(thread));
    }
  });
}

std::span<const Decoding::Row> Decoding::rows_of(const Frame& frame, int64_t band,
                                                 Band& rows) const {
  const int64_t first = band * band_heads_;
  const int64_t row_floats = chunks_ * partial_size_;
  float* partials =
      reinterpret_cast<float*>(frame.shared_scratch) + first * in_.queries * row_floats;
  size_t count = 0;
  in_.heads.for_each(first, std::min(first + band_heads_, in_.heads.trips()),
                     [&](const In::Head& head) {
                       for (int64_t query = 0; query < in_.queries; ++query, partials += row_floats)
                         rows[count++] = {head, query, partials};
                     });
  return {rows.data(), count};
}

KeyRange Decoding::keys_of(const Row& row, int64_t chunk) const {
  const int64_t first = chunk * chunk_keys_;
  return {first, std::clamp(in_.visible(row.query), first, first + chunk_keys_)};
}

void Decoding::attend(const Frame& frame, std::span<const Row> rows, int64_t chunk,
                      float* scores) const {
  read_cache(frame, rows, In::kK, chunk, scores);
  float* weights = scores;
  for (const Row& row : rows) {
    const KeyRange range = keys_of(row, chunk);
    const nnp_weighing weighing = in_.weigh(frame, row.head, row.query, range, weights);
    const bool counts = std::isfinite(weighing.largest);
    if (!counts) std::fill_n(weights, range.count(), 0.0F);
    // Weights that are not yet normalised could make huge values overflow.
    float factor = counts ? 1 / weighing.total : 0;
    in_.scale_rows({weights, 0}, 1, range.count(), &factor);
    float* result = row.partials + chunk * partial_size_;
    result[kLargest] = weighing.largest;
    result[kTotal] = counts ? weighing.total : 0;
    std::fill_n(result + kMeans, in_.value_size, 0.0F);
    weights += chunk_keys_;
  }
  read_cache(frame, rows, In::kV, chunk, scores);
}

void Decoding::read_cache(const Frame& frame, std::span<const Row> rows, In::Operand operand,
                          int64_t chunk, float* scores) const {
  if (rows.empty()) return;
  const bool of_keys = operand == In::kK;
  const int64_t size = in_.halves ? 2 : 4;
  nnp_cache_rows part{.halves = in_.halves ? 1 : 0,
                      .length = of_keys ? in_.key_size : in_.value_size,
                      .stride = in_.row_strides[operand]};
  // In a cache that is appended to, the heads of a key lie side by side. The rows then share out
  // the fetching of one stream. Otherwise each head is a stream that the CPU follows by itself.
  const int64_t width = rows.back().head[operand] - rows.front().head[operand] + part.length;
  const bool is_one_stream = width == part.stride && width > 0;
  const int64_t piece = is_one_stream ? std::clamp<int64_t>(kPieceBytes / (width * size) / 16 * 16,
                                                            16, kFewestChunkKeys)
                                      : chunk_keys_;
  part.upcoming_step = is_one_stream ? divide_up(width * size, std::ssize(rows)) : 0;

  const int64_t first = chunk * chunk_keys_;
  const int64_t end = std::min(first + chunk_keys_, in_.keys);
  for (int64_t at = first; at < end; at += piece) {
    const In::Operand other = of_keys ? In::kV : In::kK;
    part.upcoming = static_cast<const char*>(
        at + piece < end ? in_.cached_row(frame, rows[0].head, operand, at + piece)
                         : in_.cached_row(frame, rows[0].head, other, of_keys ? first : end));
    float* own = scores + (at - first);
    for (const Row& row : rows) {
      part.first = in_.cached_row(frame, row.head, operand, at);
      part.count = std::clamp<int64_t>(in_.visible(row.query) - at, 0, std::min(piece, end - at));
      if (of_keys) {
        frame.kernels->sequence->score_keys(in_.row_of<float>(frame, row.head, In::kQ, row.query),
                                            &part, own);
      } else {
        frame.kernels->sequence->sum_values(own, &part,
                                            row.partials + chunk * partial_size_ + kMeans);
      }
      own += chunk_keys_;
      part.upcoming += part.upcoming_step * part.count;
    }
  }
}

void Decoding::combine(const Frame& frame, const Row& row, float* factors) const {
  float largest = -INFINITY;
  for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
    const float own = row.partials[chunk * partial_size_ + kLargest];
    if (own > largest || std::isnan(own)) largest = own;
  }
  double total = 0;
  for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
    const float* result = row.partials + chunk * partial_size_;
    factors[chunk] = result[kTotal] * std::exp(result[kLargest] - largest);
    total += factors[chunk];
  }
  const bool guarded = in_.is_guarded(largest);
  for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
    factors[chunk] = guarded ? 0 : static_cast<float>(factors[chunk] / total);
  }
  auto* y = in_.row_of<float>(frame, row.head, In::kY, row.query);
  std::fill_n(y, in_.value_size, 0.0F);
  const nnp_cache_rows means{row.partials + kMeans, 0, chunks_, in_.value_size, partial_size_};
  frame.kernels->sequence->sum_values(factors, &means, y);
}

}  // namespace nnplay::player
