// Cuts a layer into pieces, each of which oneDNN computes in one call on one thread.
//
// A piece is a *slice* of the pixels by a *slab* of y's channels. The cuts depend on the shapes
// alone, so the number of threads does not change a bit of the result.
#pragma once

#include <array>
#include <vector>

#include "src/onednn/layer.h"

namespace nnplay::player::onednn {

/// Some elements of an image, which oneDNN sees as a dense image of their own.
struct Box {
  using Sizes = std::array<int64_t, kChannels + 1>;

  Sizes first{};
  Sizes extent{};

  int64_t elements() const;
  /// Where it starts in `image`, in elements.
  int64_t offset_in(const Tensor& image) const;
  bool is_dense_in(const Tensor& image) const;
};

struct Piece {
  /// Without the epilogue.
  nnp_onednn_problem problem;
  Box x;
  Box y;
};

/// The pieces of one trip of `layer.repeats`, to which the batch may be moved. None if some piece
/// would be too large for oneDNN, or have a window that lies wholly in the padding.
std::vector<Piece> cut_into_pieces(Layer& layer);

}  // namespace nnplay::player::onednn
