// Winograd convolution: fewer multiplications, at the price of three transforms.
//
// y is cut into tiles, and the tiles into blocks. The *input transform* turns a block's inputs into
// one matrix of tiles x channels for each point. Then, one slab of output channels at a time, each
// point's matrix is multiplied by its filters, and the *output transform* makes y of the sums.
//
// In a volume, the tiles of a block follow each other along d. So a plane is transformed once for
// all the tiles whose window holds it, and a tile's row of the product is several such planes.
//
// A task is one slab of one block, and a thread transforms a block's inputs when it first meets it.
// Threads take runs of tasks, so they share out a large image by blocks and a small one by slabs,
// each reading only its own weights.
//
// The input transform also measures each tile. The guard then names the outputs that would be
// wrong, and the output transform puts them right. Only the files of release 1.0.0, which lack
// the plain weights, go unguarded.
#pragma once

#include "src/steps/product/layer_output.h"
#include "src/steps/winograd/guard.h"
#include "src/steps/winograd/products.h"

namespace nnplay::player {

class WinogradConv final : public BandLayer {
 public:
  explicit WinogradConv(const schema::Conv& operation);

  /// The one that the file has transformed weights for.
  const std::optional<WinogradTile>& stored_tile() const { return stored_tile_; }
  /// For the bindings that follow. It must be one that ConvCost allows.
  void set_plan(const WinogradPlan& plan) { plan_ = plan; }

  void bind(Binder& binder) override;
  void run(const Frame& frame) override;
  BandTraits traits() const override;
  void start(const Frame& frame) const override;
  void compute(const Frame& frame, const Band& band) const override;
  std::string describe() const override;
  /// Those of the direct algorithm, so that rates compare.
  int64_t flops() const override { return flops_; }

 private:
  /// The block whose transformed inputs are in a thread's scratch.
  struct alignas(64) Held {
    int64_t first = -1;
    int64_t count = 0;
    /// Among the tasks of the first slab that the thread has run.
    int64_t direct_tiles = 0;
    std::array<TileVerdict, kMostBlockTiles> verdicts;
  };
  /// Where the parts of a thread's scratch start, in floats. Zeros and a half-transformed tile come
  /// first.
  struct Scratch {
    int64_t inputs;
    int64_t sums;
    int64_t filters;
    /// A tile that awaits its epilogue.
    int64_t unfinished;
    /// A whole pixel of them.
    int64_t zeros;
    /// From one point's matrix to the next.
    int64_t inputs_stride;
    int64_t sums_stride;
  };

  /// Null unless the filters are kept.
  float* kept_in(const Frame& frame) const;
  void choose_blocks();
  void lay_out_scratch(Binder& binder);
  void hold(const Frame& frame, int64_t first, int64_t count, Held& held, float* scratch) const;
  void run_slab(const Frame& frame, int64_t column, const float* kept, Held& held,
                float* scratch) const;
  void prefetch_for(const Frame& frame, int64_t tile, int64_t column) const;
  void transform_outputs(const Frame& frame, int64_t column, Held& held, float* scratch) const;
  void transform_and_correct(const Frame& frame, const Corner& at, int64_t column,
                             const TileVerdict& verdict, const nnp_winograd_pass& across,
                             float* scratch) const;

  WinogradLayer layer_;
  LayerOutput output_;
  /// Whether the file has plain weights.
  bool guarded_;
  std::optional<WinogradTile> stored_tile_;
  WinogradPlan plan_{};
  WinogradGuard guard_{layer_};
  PointProducts products_{layer_};

  int64_t flops_ = 0;
  /// Those with a line that the last run computed directly.
  int64_t direct_tiles_ = 0;
  int64_t slabs_ = 0;
  int64_t block_tiles_ = 0;
  int threads_ = 1;
  bool prefetches_ = false;
  Scratch scratch_{};
};

}  // namespace nnplay::player
