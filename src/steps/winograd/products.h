// Multiplies each point's inputs by its filters, which `Filters` says where to get.
//
// Streamed filters are made for a chunk of the channels and a row of the points at a time, and used
// at once, while the next chunk's weights arrive.
#pragma once

#include "src/steps/winograd/layer.h"

namespace nnplay::player {

class PointProducts {
 public:
  explicit PointProducts(const WinogradLayer& layer) : layer_(layer) {}

  void bind();
  int64_t kept_floats() const;
  int64_t scratch_floats() const;

  /// Makes the filters of the slab that starts at `column`, in their place among all.
  void keep(const Frame& frame, int64_t column, float* kept) const;

  /// One slab of one block.
  struct Job {
    int64_t first_tile;
    int64_t tiles;
    int64_t column;
    PointMatrices inputs;
    PointMatrices sums;
    /// Null if they are not.
    const float* kept;
    float* scratch;
  };
  /// If it `pauses`, it calls `pause(n)` before the first product of the nth point.
  template <class Pause>
  void multiply(const Frame& frame, const Job& job, bool pauses, const Pause& pause) const {
    if (layer_.filters == Filters::Fused) return multiply_fused(frame, job);
    Rows rows;
    point_at_rows(job, rows);
    const int across = layer_.w.points();
    for (int64_t channel = 0; channel < layer_.channels; channel += chunk_) {
      const bool singly = pauses && channel == 0;
      for (int row = 0; row < layer_.h.points(); ++row) {
        for (int i = 0; i < across; i += singly ? 1 : across) {
          if (singly) pause(row * across + i + 1);
          multiply_points(frame, job, rows, channel, row, i, singly ? 1 : across);
        }
      }
    }
  }

 private:
  using Rows = std::array<const float*, kMostBlockTiles>;

  /// From one point's filters to the next, for a slab and a chunk.
  int64_t matrix_floats(int64_t column, int64_t channel) const;
  int64_t columns_from(int64_t column) const;
  /// Of a row of points among stored or kept filters, which have one chunk.
  int64_t offset_of(int64_t column, int row) const;
  void point_at_rows(const Job& job, Rows& rows) const;
  /// For a chunk, and `count` points of a row from the `first` on.
  void multiply_points(const Frame& frame, const Job& job, const Rows& rows, int64_t channel,
                       int row, int first, int count) const;
  void multiply_fused(const Frame& frame, const Job& job) const;
  void transform(const Frame& frame, int64_t column, int64_t channel, int row, float* to) const;

  const WinogradLayer& layer_;
  /// Depends on the shape alone, since it sets the order of the sums.
  int64_t chunk_ = 0;
  /// Whether a row of a product is one run, for all segments.
  bool in_one_run_ = false;
};

}  // namespace nnplay::player
