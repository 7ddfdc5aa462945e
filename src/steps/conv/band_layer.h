// A layer on images that can compute a band of its result, and so can be a link of a chain.
#pragma once

#include "src/steps/step.h"

namespace nnplay::player {

/// From `begin` up to `end`.
struct RowRange {
  int64_t begin;
  int64_t end;
};

/// Some rows and channels of one image of y, which has one plane.
struct Band {
  int64_t image;
  RowRange rows;
  /// A multiple of the panels' width.
  int64_t first_channel;
  int64_t channels;
  /// Whether y has room for the channels that pad the last panel, which are quicker to compute too.
  bool y_is_padded;
  /// For a layer that `reads_ring`: row r of x lies where row r % ring_rows would.
  int64_t ring_rows;
};

/// What a chain must know of a layer that is bound.
struct BandTraits {
  /// Row r of y reads the rows of x from r * stride - padding on, `span` of them.
  int64_t stride;
  int64_t span;
  int64_t padding;
  /// A band begins at a multiple of this, and ends at one or at the last row.
  int64_t row_multiple = 1;
  /// Whether a band may have only some of the channels.
  bool splits_channels = true;
  /// Whether those then read only the same channels of x.
  bool keeps_channels = false;
  /// If not, the rows of x that a band needs must follow each other.
  bool reads_ring = false;
  /// Whether it copies the rows that it reads, and would again for each band of channels.
  bool copies_rows = false;

  /// The rows of x that these rows of y need, be they inside x or not.
  RowRange rows_under(RowRange rows) const {
    const int64_t last = (rows.end + row_multiple - 1) / row_multiple * row_multiple - 1;
    return {rows.begin * stride - padding, last * stride + span - padding};
  }
};

class BandLayer : public Step {
 public:
  virtual BandTraits traits() const = 0;
  /// Readies a thread's scratch, which is then left to this layer for any number of bands.
  virtual void start(const Frame& /*frame*/) const {}
  /// Follows that, and is repeated whenever x has moved.
  virtual void prepare(const Frame& /*frame*/) const {}
  /// Runs on one thread, and reads only the rows under the band. The bits are those of any other
  /// band that holds the same outputs.
  virtual void compute(const Frame& frame, const Band& band) const = 0;
};

/// A layer that, each time that it is bound, picks another to do its work.
class ChoosingLayer : public BandLayer {
 public:
  void bind(Binder& binder) final {
    chosen_ = &choose(binder);
    chosen_->bind(binder);
  }
  void run(const Frame& frame) final { chosen_->run(frame); }
  BandTraits traits() const final { return chosen_->traits(); }
  void start(const Frame& frame) const final { chosen_->start(frame); }
  void prepare(const Frame& frame) const final { chosen_->prepare(frame); }
  void compute(const Frame& frame, const Band& band) const final { chosen_->compute(frame, band); }
  std::string describe() const final { return chosen_ != nullptr ? chosen_->describe() : ""; }
  int64_t flops() const final { return chosen_ != nullptr ? chosen_->flops() : 0; }

 private:
  /// The number of threads must have no say.
  virtual BandLayer& choose(const Binder& binder) = 0;

  BandLayer* chosen_ = nullptr;
};

std::unique_ptr<BandLayer> make_conv(const schema::Conv& operation);
std::unique_ptr<BandLayer> make_pointwise_conv(const schema::Activation* activation);
std::unique_ptr<BandLayer> make_pool(const schema::Pool& operation);

}  // namespace nnplay::player
