// Attention for a few queries, as when a decoder makes a token. It waits for the memory that holds
// the keys and values, so it reads them once, where they lie and in that order.
//
// The keys are cut into chunks, each with a softmax of its own, and the chunks' results are then
// weighted. So the threads can share a long cache of few heads. Within a chunk, the queries of many
// heads go through the keys together, a few keys at a time, and then through the values.
#pragma once

#include <span>

#include "src/steps/sequence/attention_operands.h"

namespace nnplay::player {

class Decoding {
 public:
  explicit Decoding(const AttentionOperands& operands) : in_(operands) {}

  /// For keys and values with contiguous rows, of which there are some.
  void bind(Binder& binder);
  void run(const Frame& frame) const;

 private:
  /// One query of one head.
  struct Row {
    AttentionOperands::Head head;
    int64_t query;
    /// Its results, one after another for each chunk.
    float* partials;
  };
  /// The most rows that go through a chunk together.
  static constexpr int64_t kMostBandRows = 64;
  using Band = std::array<Row, kMostBandRows>;

  std::span<const Row> rows_of(const Frame& frame, int64_t band, Band& rows) const;
  void attend(const Frame& frame, std::span<const Row> rows, int64_t chunk, float* scores) const;
  /// Multiplies by a chunk's keys or its values, and fetches the start of what is read next.
  void read_cache(const Frame& frame, std::span<const Row> rows, AttentionOperands::Operand operand,
                  int64_t chunk, float* scores) const;
  void combine(const Frame& frame, const Row& row, float* factors) const;
  KeyRange keys_of(const Row& row, int64_t chunk) const;

  const AttentionOperands& in_;
  int64_t band_heads_ = 0;
  int64_t bands_ = 0;
  int64_t chunk_keys_ = 0;
  int64_t chunks_ = 0;
  /// The floats of a row's result for a chunk.
  int64_t partial_size_ = 0;
  /// Of the chunks of each band in turn.
  Split split_;
  Split combining_;
};

}  // namespace nnplay::player
