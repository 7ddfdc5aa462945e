// A Gather from a table that is packed as narrow weights, so that a product can share it.
//
// reads panels [size], indices [m] (I32 or I64); writes y [m, k] (F32). Row i of y is column
// indices[i] of the k x n matrix. Argument: n.
#pragma once

#include <string>

#include "src/steps/loops.h"
#include "src/steps/product/packed_weights.h"

namespace nnplay::player {

class NarrowLookup {
 public:
  explicit NarrowLookup(const schema::Packing* packing) : table_(packing) {}

  void bind(Binder& binder);
  void run(const Frame& frame) const;
  [[gnu::cold]] std::string describe() const { return "columns" + table_.describe(); }

 private:
  int64_t index(const Frame& frame, int64_t row) const {
    const int64_t at = row * indices_.stride[0];
    return indices_.type == ElementType::I32 ? frame.at<int32_t>(indices_.address)[at]
                                             : frame.at<int64_t>(indices_.address)[at];
  }
  void look_up(const Frame& frame, int64_t row) const;

  PackedWeights table_;
  int64_t columns_ = 0;
  Tensor indices_;
  Tensor y_;
  Split split_;
};

}  // namespace nnplay::player
