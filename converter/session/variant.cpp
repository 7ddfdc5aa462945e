#include "converter/session/variant.h"

#include <algorithm>
#include <unordered_map>

#include "converter/session/process.h"

namespace nnplay::session {
namespace {

/// Copies the elements from `axis` inward, and returns where the next ones go.
std::byte* copy_elements(const TensorView& view, size_t axis, const std::byte* from,
                         std::byte* to) {
  const int64_t size = nnp_type_size(view.type());
  if (axis == view.rank()) return std::copy_n(from, size, to);
  const int64_t extent = view.shape()[axis];
  const int64_t stride = view.byte_strides()[axis];
  if (axis + 1 == view.rank() && stride == size) return std::copy_n(from, extent * size, to);
  for (int64_t i = 0; i < extent; ++i) to = copy_elements(view, axis + 1, from + i * stride, to);
  return to;
}

bool is_like(const TensorView& feed, const Assumptions::Fixed& fixed) {
  if (fixed.level == Assumptions::kRank) return feed.rank() == fixed.like.shape.size();
  if (!std::ranges::equal(feed.shape(), fixed.like.shape)) return false;
  return fixed.level == Assumptions::kShape ||
         (feed.type() == fixed.like.type && copy_of(feed).data == fixed.like.data);
}

}  // namespace

Array copy_of(const TensorView& tensor) {
  Array array{tensor.type(), {tensor.shape().begin(), tensor.shape().end()}, {}};
  if (tensor.byte_strides().empty()) {
    array.data.assign(tensor.bytes().begin(), tensor.bytes().end());
  } else {
    array.data.resize(tensor.elements() * nnp_type_size(tensor.type()));
    copy_elements(tensor, 0, static_cast<const std::byte*>(tensor.data()), array.data.data());
  }
  return array;
}

bool Assumptions::hold(const Assumptions& asked, Feeds feeds) const {
  return outputs == asked.outputs && initializers == asked.initializers &&
         std::ranges::all_of(
             fixed, [&](const auto& entry) { return is_like(feeds[entry.first], entry.second); });
}

Variant::Variant(std::shared_ptr<const Model> model, const Description& description)
    : model_(std::move(model)) {
  std::unordered_map<std::string_view, size_t> numbers;
  for (size_t i = 0; i < description.feed_count(); ++i) {
    numbers.emplace(description.feed(i).name, i);
  }
  for (size_t i = 0; i < model_->input_count(); ++i) {
    feeds_.push_back(numbers.at(model_->input(i).name));
  }
  numbers.clear();
  for (size_t i = 0; i < model_->output_count(); ++i) numbers.emplace(model_->output(i).name, i);
  for (const Port& port : description.outputs) {
    outputs_.push_back(numbers.contains(port.name) ? numbers[port.name] : SIZE_MAX);
  }
}

Variant::~Variant() {
  for (const std::atomic<Seat*>& place : idle_) delete place.load();
}

std::unique_ptr<Seat> Variant::take_seat() {
  for (std::atomic<Seat*>& place : idle_) {
    if (place.load(std::memory_order_relaxed) == nullptr) continue;
    std::unique_ptr<Seat> seat(place.exchange(nullptr));
    if (seat && seat->generation == process_generation()) return seat;
  }
  return nullptr;
}

void Variant::give_back(std::unique_ptr<Seat> seat) {
  Seat* const given = seat.release();
  for (std::atomic<Seat*>& place : idle_) {
    Seat* none = nullptr;
    if (place.compare_exchange_strong(none, given)) return;
  }
  delete given;
}

}  // namespace nnplay::session
