// The `chain` step: layers that each read the result of the one before.
//
// The images between them are often the largest in a network, and here never exist as a whole. Each
// has a buffer of a few rows in a thread's scratch. The last layer computes its result a few rows
// at a time, and before each turn asks the layer before it for the rows that it lacks, which asks
// its own. So every row is read while it is still in a near cache.
//
// If all layers but the first treat each channel alone, as depthwise ones do, the chain is run for
// one slab of channels at a time, which makes the buffers smaller still. A task takes some slabs of
// a band of y. The rows that two bands both need are computed by both, with the same bits.
#include <algorithm>
#include <vector>

#include "kernels/parts.h"
#include "schema/panels.h"
#include "src/steps/contract.h"
#include "src/steps/conv/chain_link.h"
#include "src/steps/conv/conv.h"
#include "src/steps/product/column_split.h"

namespace nnplay::player {
namespace {

constexpr size_t kMostLinks = 8;
enum ImageAxis { kImages, kPlanes, kRows, kColumns, kChannels, kImageRank };

struct BufferSize {
  int64_t slab;
  int64_t floats;
};
/// If x and y have no more floats than this, to pass over them once for each slab costs little.
constexpr int64_t kSmallImages = int64_t{256} * 1024;
/// Such images get slim slabs, which lets threads share them out and a buffer stay in L1.
constexpr BufferSize kSlimBuffer = {32, int64_t{8} * 1024};
/// Larger images stream past once, through buffers in L2.
constexpr BufferSize kWideBuffer = {1024, int64_t{48} * 1024};
/// A first layer that copies its rows wants all its channels at once, and many rows.
constexpr BufferSize kPairedBuffer = {4096, int64_t{128} * 1024};
/// Fewer channels than this would not fill a vector, and join the slab before them.
constexpr int64_t kLeastSlab = NNP_HALF_PANEL_WIDTH;
/// Neighbouring bands both compute a few rows of the last layer's input. A band must have this many
/// rows for each of those, or the threads share the channels instead.
constexpr int64_t kBandRows = 10;
/// Threads that have fewer panels each would often write to one cache line.
constexpr int64_t kFewPanelsPerThread = 4;
/// Takes the place of kBandRows where they would.
constexpr int64_t kShortBandRows = 3;
/// Takes its place for more bands than threads, which only even out the load.
constexpr int64_t kSpareBandRows = 20;
/// An image between two layers takes next to no memory, so no limit on that bounds the work. It may
/// have at most this many times the pixels of x and y together, counting at least kFewPixels.
constexpr double kMostGrowth = 4;
constexpr double kFewPixels = 4096;
/// One core's time for an operation of a dense layer, and of one that treats each channel alone.
constexpr double kDenseFlopNs = 0.011;
constexpr double kChannelFlopNs = 0.0175;

int64_t whole_multiple(int64_t count, int64_t multiple) {
  return divide_up(count, multiple) * multiple;
}

double pixels_of(const Tensor& image) {
  return static_cast<double>(image.extent[kRows]) * static_cast<double>(image.extent[kColumns]);
}

class Chain : public Step {
 public:
  [[gnu::cold]] void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor y = binder.write(operands::kY);
    for (const Tensor* image : {&x, &y}) {
      require(image->type == ElementType::F32 && image->rank == kImageRank &&
                  image->extent[kPlanes] == 1,
              "a chain must read and write float32 images of one plane");
    }
    pick_operands(binder, x, y);
    for (const Link& link : links_) {
      require(pixels_of(link.operands.y) <=
                  kMostGrowth * std::max(pixels_of(x) + pixels_of(y), kFewPixels),
              "the images inside a chain must not be far larger than those at its ends");
    }
    links_.front().operands.reads[operands::kX] = x;
    links_.back().operands.y = y;
    // The traits, which the layers give once they are bound, decide on the buffers' strides.
    slab_ = 0;
    bind_links(binder);
    if (y.elements() == 0) return;
    const bool small =
        x.elements() / y.extent[kImages] <= kSmallImages - y.elements() / y.extent[kImages];
    const bool in_slabs = links_.front().traits.splits_channels &&
                          std::all_of(links_.begin() + 1, links_.end(),
                                      [](const Link& link) { return link.traits.keeps_channels; });
    BufferSize size = small && in_slabs ? kSlimBuffer : kWideBuffer;
    if (in_slabs && links_.front().traits.copies_rows) size = kPairedBuffer;
    slab_ =
        in_slabs ? std::min(size.slab, whole_multiple(y.extent[kChannels], NNP_PANEL_WIDTH)) : 0;
    const int64_t layers_scratch = bind_links(binder);
    binder.need_scratch(place_buffers(size.floats, layers_scratch));
    choose_split(binder.threads());
  }

  void run(const Frame& frame) override {
    frame.parallel_for(row_split_.tasks * column_split_.tasks(), [&](int64_t task, int thread) {
      run_task(frame, task / column_split_.tasks(), task % column_split_.tasks(), thread);
    });
  }

  [[gnu::cold]] std::string describe() const override {
    std::string text;
    for (const Link& link : links_) text += (text.empty() ? "" : " + ") + link.layer->describe();
    return text;
  }
  int64_t flops() const override { return flops_; }

 protected:
  /// Gives each link its reads but for x, its arguments, and but for the last the extents of its y.
  virtual void pick_operands(const Binder& binder, const Tensor& x, const Tensor& y) = 0;

  std::vector<Link> links_;

 private:
  /// Holds some rows of a link's result, for one slab.
  struct Buffer {
    int64_t rows = 0;
    int64_t row_floats = 0;
    /// In a thread's scratch.
    int64_t start = 0;
  };

  /// What the layers keep from one band of a task to the next.
  struct Task {
    std::byte* scratch;
    std::array<Link::Blocks, kMostLinks> blocks;
    std::array<Frame, kMostLinks> frames;
  };

  /// One slab of one image on its way down a band.
  struct Pass {
    Task& task;
    Band band;
    /// For each buffer: the row in its first place, and the first that is yet to be computed.
    std::array<int64_t, kMostLinks> top{};
    std::array<int64_t, kMostLinks> next{};
  };

  const Link& last() const { return links_.back(); }
  const Tensor& result() const { return last().operands.y; }

  /// Returns the scratch that the layers need.
  int64_t bind_links(const Binder& binder) {
    int64_t scratch = 0;
    flops_ = 0;
    for (size_t i = 0; i < links_.size(); ++i) {
      Link& link = links_[i];
      const bool is_last = &link == &last();
      require(is_last || !link.operands.reads[operands::layer::kResidual],
              "only the last layer of a chain may have a residual");
      if (!is_last)
        links_[i + 1].operands.reads[operands::kX] = lay_out(link.operands.y, buffers_[i]);
      require(link.operands.arguments[operands::window::kPadBefore] == 0,
              "a chain has no padding along d");
      scratch_starts_[i] = scratch;
      scratch = checked_add(scratch, link.bind(binder, i == 0, is_last));
      flops_ = checked_add(flops_, link.layer->flops());
    }
    return scratch;
  }

  /// Gives an image between two links the strides of its buffer.
  const Tensor& lay_out(Tensor& image, Buffer& buffer) const {
    image.type = ElementType::F32;
    image.rank = kImageRank;
    image.extent[kImages] = result().extent[kImages];
    image.extent[kPlanes] = 1;
    int64_t bytes = sizeof(float);
    for (int axis = 0; axis < kImageRank; ++axis) {
      require(image.extent[axis] >= 0, "no extent may be negative");
      bytes = checked_mul(bytes,
                          checked_add(image.extent[axis], axis == kChannels ? NNP_PANEL_WIDTH : 1));
    }
    const int64_t channels = image.extent[kChannels];
    const int64_t rest = channels % NNP_PANEL_WIDTH;
    const int64_t joining = rest > 0 && rest < kLeastSlab ? NNP_PANEL_WIDTH : 0;
    const int64_t pitch =
        std::min(nnp_padded_columns(channels), slab_ > 0 ? slab_ + joining : INT64_MAX);
    buffer.row_floats = image.extent[kColumns] * pitch;
    image.stride = {0, 0, buffer.row_floats, pitch, 1};
    return image;
  }

  /// Sizes the buffers from the last back, and returns where they end in the scratch.
  int64_t place_buffers(int64_t floats, int64_t start) {
    const BandTraits& traits = last().traits;
    const int64_t height = result().extent[kRows];
    const Tensor& input = last().operands.reads[operands::kX];
    const int64_t row_floats =
        input.extent[kColumns] * (slab_ > 0 ? slab_ : input.stride[kColumns]);
    const int64_t room = floats / std::max<int64_t>(row_floats, 1);
    turn_rows_ = input.extent[kRows] <= room
                     ? height
                     : std::clamp<int64_t>((room - traits.span) / traits.stride + 1, 1, height);
    turn_rows_ =
        whole_multiple(divide_up(height, divide_up(height, turn_rows_)), traits.row_multiple);

    int64_t rows = turn_rows_;
    for (size_t i = links_.size() - 1; i-- > 0;) {
      const RowRange under = links_[i + 1].traits.rows_under({0, rows});
      const int64_t multiple = links_[i].traits.row_multiple;
      rows = std::min(under.end - under.begin + multiple - 1, links_[i].operands.y.extent[kRows]);
      buffers_[i].rows = rows = whole_multiple(std::max<int64_t>(rows, 1), multiple);
      buffers_[i].start = start;
      start = checked_add(
          start, whole_lines(checked_mul(rows, buffers_[i].row_floats * int64_t{sizeof(float)})));
    }
    return start;
  }

  void choose_split(int threads) {
    const BandTraits& traits = last().traits;
    const int64_t images = result().extent[kImages];
    const int64_t channels = result().extent[kChannels];
    units_ = divide_up(result().extent[kRows], traits.row_multiple);
    const int64_t panels =
        slab_ > 0 ? std::max<int64_t>((channels + kLeastSlab) / NNP_PANEL_WIDTH, 1) : 1;
    double ns = 0;
    for (const Link& link : links_) {
      ns += (link.traits.keeps_channels ? kChannelFlopNs : kDenseFlopNs) * link.layer->flops();
    }
    const int64_t shared = std::max<int64_t>(traits.span - traits.stride, 0);
    const auto bands = [&](int64_t rows_per_shared_row) {
      const int64_t least =
          std::max<int64_t>(std::min(shared, INT64_MAX / kSpareBandRows) * rows_per_shared_row, 1);
      return images *
             std::max<int64_t>(last().operands.reads[operands::kX].extent[kRows] / least, 1);
    };
    row_split_ = Split(images * units_, 0, 1);
    column_split_ = ColumnSplit(channels, panels, 0, 1);
    // Panels share no work, but a band finds its rows in the cache of the thread that wrote them.
    const bool many_panels = panels >= kFewPanelsPerThread * threads;
    if (panels >= threads && bands(many_panels ? kBandRows : kShortBandRows) < threads) {
      column_split_ = ColumnSplit(channels, panels, ns, threads,
                                  links_.front().traits.copies_rows ? threads : INT64_MAX);
      return;
    }
    row_split_ = Split::among(threads, images * units_, ns / (images * units_));
    const int64_t rounds = std::max<int64_t>(bands(kSpareBandRows) / threads, 1);
    row_split_.tasks = std::min(row_split_.tasks, rounds * threads);
  }

  void run_task(const Frame& frame, int64_t band, int64_t part, int thread) const {
    std::byte* const scratch = frame.scratch(thread);
    Task task;
    task.scratch = scratch;
    for (size_t i = 0; i < links_.size(); ++i) {
      task.frames[i] = links_[i].frame_in(frame, task.blocks[i], scratch + scratch_starts_[i]);
      if (links_[i].operands.y.elements() > 0) links_[i].layer->start(task.frames[i]);
    }
    if (links_[0].operands.y.elements() > 0) links_[0].layer->prepare(task.frames[0]);
    const int64_t multiple = last().traits.row_multiple;
    const int64_t end_channel = column_split_.end(part);
    for (int64_t unit = row_split_.begin(band), units = 0; unit < row_split_.end(band);
         unit += units) {
      units = std::min(row_split_.end(band) - unit, units_ - unit % units_);
      const int64_t top = unit % units_ * multiple;
      const int64_t bottom = std::min(top + units * multiple, result().extent[kRows]);
      for (int64_t first = column_split_.begin(part), channels = 0; first < end_channel;
           first += channels) {
        channels =
            slab_ == 0 || end_channel - first < slab_ + kLeastSlab ? end_channel - first : slab_;
        Pass pass{task, {.image = unit / units_, .first_channel = first, .channels = channels}};
        for (int64_t row = top; row < bottom; row += turn_rows_) {
          if (flops_ >= kFewFlops && frame.stops(thread)) return;
          compute(pass, links_.size() - 1, {row, std::min(row + turn_rows_, bottom)}, nullptr);
        }
      }
    }
  }

  /// Where row 0 of link i's whole result would be, if `row` is to lie at `place` in its buffer.
  std::byte* origin(const Pass& pass, size_t i, int64_t row, int64_t place) const {
    const int64_t floats = (place - row) * buffers_[i].row_floats - pass.band.first_channel;
    return pass.task.scratch + (buffers_[i].start + floats * int64_t{sizeof(float)});
  }

  /// Has link i compute some rows: into `y`, or if that is null into the step's result.
  void compute(Pass& pass, size_t i, RowRange rows, std::byte* y) const {
    const Link& link = links_[i];
    if (i > 0) fill(pass, i - 1, link.traits.rows_under(rows));
    Band band = pass.band;
    band.rows = rows;
    if (slab_ == 0) band.channels = link.operands.y.extent[kChannels];
    band.y_is_padded = y != nullptr;
    band.ring_rows = i > 0 ? buffers_[i - 1].rows : INT64_MAX;
    Link::Blocks& blocks = pass.task.blocks[i];
    if (i > 0) {
      blocks[Link::kXBlock] = origin(pass, i - 1, pass.top[i - 1], 0);
      link.layer->prepare(pass.task.frames[i]);
    }
    if (y != nullptr) blocks[Link::kYBlock] = y;
    link.layer->compute(pass.task.frames[i], band);
  }

  /// Makes link i's buffer hold these rows of its result. Rows are asked for in rising order.
  void fill(Pass& pass, size_t i, RowRange rows) const {
    const Buffer& buffer = buffers_[i];
    const Tensor& image = links_[i].operands.y;
    const int64_t multiple = links_[i].traits.row_multiple;
    const int64_t begin = std::max<int64_t>(rows.begin, 0) / multiple * multiple;
    const int64_t end =
        std::min(whole_multiple(std::max<int64_t>(rows.end, 0), multiple), image.extent[kRows]);
    if (begin >= end || image.elements() == 0) return;
    int64_t& top = pass.top[i];
    int64_t& next = pass.next[i];
    next = std::max(next, begin);
    // For a reader that cannot go round a ring, the rows that it still needs move to the top.
    if (!links_[i + 1].traits.reads_ring && end - top > buffer.rows) {
      float* first = reinterpret_cast<float*>(pass.task.scratch + buffer.start);
      const int64_t kept = (next - begin) * buffer.row_floats;
      if (kept > 0) std::copy_n(first + (begin - top) * buffer.row_floats, kept, first);
      top = begin;
    }
    while (next < end) {
      const int64_t place = (next - top) % buffer.rows;
      const RowRange part{next, std::min(end, next + buffer.rows - place)};
      compute(pass, i, part, origin(pass, i, next, place));
      next = part.end;
    }
  }

  std::array<Buffer, kMostLinks> buffers_;
  std::array<int64_t, kMostLinks> scratch_starts_{};
  int64_t flops_ = 0;
  /// The channels of each slab but a task's last, or 0 if the layers take all of theirs at once.
  int64_t slab_ = 0;
  /// The rows of y that each turn computes.
  int64_t turn_rows_ = 0;
  /// Bands are made of units of the last layer's `row_multiple`, so many to an image.
  int64_t units_ = 0;
  Split row_split_;
  ColumnSplit column_split_;
};

class ListedChain final : public Chain {
 public:
  [[gnu::cold]] explicit ListedChain(const schema::Chain& operation) : tables_(*operation.links()) {
    require(tables_.size() >= 2 && tables_.size() <= kMostLinks, "a chain has from 2 to 8 layers");
    for (const schema::Link* link : tables_) {
      require((link->conv() != nullptr) != (link->pool() != nullptr) &&
                  link->reads() < LinkOperands::kMostReads &&
                  link->arguments() <= LinkOperands::kMostArguments,
              "a link is a Conv or a Pool, with the operands of one");
      const bool pools = NNP_HAS_PART(POOL) && link->pool() != nullptr;
      links_.emplace_back(pools ? make_pool(*link->pool()) : make_conv(*link->conv()));
    }
  }

 private:
  [[gnu::cold]] void pick_operands(const Binder& binder, const Tensor& /*x*/,
                                   const Tensor& /*y*/) override {
    int read = operands::kX;
    int argument = 0;
    const auto next_argument = [&] { return binder.argument(operands::Argument{argument++}); };
    for (uint32_t i = 0; i < tables_.size(); ++i) {
      LinkOperands& own = links_[i].operands = {.argument_count = tables_[i]->arguments()};
      for (int j = 1; j <= tables_[i]->reads(); ++j)
        own.reads[j] = binder.optional_read(operands::Read{++read});
      std::generate_n(own.arguments.begin(), own.argument_count, next_argument);
      if (i + 1 < tables_.size())
        std::generate_n(&own.y.extent[kRows], kImageRank - kRows, next_argument);
    }
  }

  const flatbuffers::Vector<flatbuffers::Offset<schema::Link>>& tables_;
};

/// The `conv_block` of release 1.0.0 is a chain of two.
class ConvBlock final : public Chain {
 public:
  [[gnu::cold]] explicit ConvBlock(const schema::ConvBlock& operation) {
    require(operation.depthwise()->algorithm() == schema::ConvAlgorithm::Depthwise,
            "a ConvBlock must end in a depthwise Conv");
    links_.emplace_back(make_pointwise_conv(operation.activation()));
    links_.emplace_back(make_conv(*operation.depthwise()));
  }

 private:
  [[gnu::cold]] void pick_operands(const Binder& binder, const Tensor& x,
                                   const Tensor& y) override {
    using namespace operands;
    const int count = std::min(binder.argument_count(), LinkOperands::kMostArguments);
    LinkOperands& pointwise =
        links_[0].operands = {.y = {.extent = x.extent}, .argument_count = count};
    LinkOperands& depthwise = links_[1].operands = {.argument_count = count};
    pointwise.y.extent[kChannels] = y.extent[kChannels];
    pointwise.reads[layer::kWeights] = binder.read(conv_block::kPointwiseWeights);
    pointwise.reads[layer::kBias] = binder.optional_read(conv_block::kPointwiseBias);
    for (const Read read : {layer::kWeights, layer::kBias, layer::kResidual}) {
      depthwise.reads[read] = binder.optional_read(read);
    }
    // The paddings are the depthwise layer's. What follows them is the other's format.
    for (int i = 0; i < count; ++i) {
      (i < kConvArguments ? depthwise : pointwise).arguments[i] = binder.argument(Argument{i});
    }
  }
};

void check_chain_enums(const schema::Chain& operation, const Vocabulary& vocabulary) {
  for (uint32_t i = 0; i < std::min<size_t>(operation.links()->size(), kMostLinks); ++i) {
    const schema::Link& link = *operation.links()->Get(i);
    if (link.conv() != nullptr) check_conv_enums(*link.conv(), vocabulary);
    if (link.pool() != nullptr) vocabulary.check(link.pool()->op(), "pooling");
  }
}

void check_block_enums(const schema::ConvBlock& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.activation());
  check_conv_enums(*operation.depthwise(), vocabulary);
}

}  // namespace

template <>
Contract<schema::Chain> contract() {
  return {construct<ListedChain>, check_chain_enums, x_as_if_stored};
}

template <>
Contract<schema::ConvBlock> contract() {
  return {construct<ConvBlock>, check_block_enums, bounded_by_memory};
}

}  // namespace nnplay::player
