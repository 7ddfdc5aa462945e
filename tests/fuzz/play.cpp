#include "tests/fuzz/play.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>
#include <random>

#include "nnplay/layer.h"
#include "tests/fuzz/target.h"

extern "C" const nnp_layer* const* nnp_plugin_layers();

namespace nnplay::fuzz {
namespace {

constexpr int64_t kMostInputBytes = 64 << 10;
constexpr uint64_t kMemoryLimit = 512 << 10;
constexpr uint64_t kMostFlops = 4'000'000;
constexpr nnp_run_options kRunLimits = {.timeout_us = 500'000, .max_loop_trips = 40};

// ---- Inputs ----

/// Tame values make valid sizes, and zeros valid indices. Wild ones are any bits, often an extreme.
enum class Values { Tame, Zeros, Wild };

/// What one run is given.
struct Feed {
  /// Of each dynamic axis, as far as its bounds allow. Negative for its typical size.
  int64_t extent;
  Values values;
};

// 6 suits a frame of YUV, whose rows come in threes and columns in pairs.
constexpr Feed kFeeds[] = {{3, Values::Tame},
                           {-1, Values::Zeros},
                           {0, Values::Tame},
                           {9, Values::Wild},
                           {6, Values::Tame}};

uint64_t element(nnp_type type, Values values, size_t index, std::minstd_rand& random) {
  if (values == Values::Zeros) return 0;
  if (type == NNP_BOOL) return random() % 2;
  if (values == Values::Wild) {
    const uint64_t sign = uint64_t{1} << (8 * nnp_type_size(type) - 1);
    const uint64_t choices[] = {sign, sign - 1, ~uint64_t{0}, 0, 2, random() * 0x9e3779b97f4a7c15};
    return choices[random() % std::size(choices)];
  }
  const double number = static_cast<double>(random() % 64) / 16 - 1;
  if (type == NNP_FLOAT32) return std::bit_cast<uint32_t>(static_cast<float>(number));
  if (type == NNP_FLOAT64) return std::bit_cast<uint64_t>(number);
  return 1 - index % 2;
}

std::optional<std::vector<Array>> inputs_for(const Model& model, const Feed& feed) {
  std::minstd_rand random;
  std::vector<Array> inputs(model.input_count());
  int64_t bytes_left = kMostInputBytes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const nnp_port& port = model.input(i);
    auto& [type, shape, data] = inputs[i];
    type = port.type;
    const size_t size = nnp_type_size(type);
    int64_t bytes = nnp_type_size(type);
    for (uint32_t axis = 0; axis < port.rank; ++axis) {
      const int64_t wanted = feed.extent < 0 ? port.typical_shape[axis] : feed.extent;
      shape.push_back(std::clamp(wanted, port.min_shape[axis], port.max_shape[axis]));
      if (__builtin_mul_overflow(bytes, shape.back(), &bytes)) return std::nullopt;
    }
    bytes_left -= bytes;
    if (bytes_left < 0) return std::nullopt;
    data.resize(bytes);
    for (size_t index = 0; index < data.size() / size; ++index) {
      const uint64_t bits = element(type, feed.values, index, random);
      std::memcpy(&data[index * size], &bits, size);
    }
  }
  return inputs;
}

// ---- Playing ----

/// Reads every byte, so that ASan judges the pointer and the size.
void look_at(std::span<const std::byte> bytes) {
  static Bytes copy;
  copy.assign(bytes.begin(), bytes.end());
}

void look_at(std::string_view text) { look_at(std::as_bytes(std::span(text))); }

void look_at(const nnp_port& port) {
  look_at(port.name);
  for (uint32_t axis = 0; axis < port.rank; ++axis) look_at(port.axis_names[axis]);
}

void look_at(const Model& model) {
  look_at(model.producer());
  for (size_t i = 0; i < model.input_count(); ++i) look_at(model.input(i));
  for (size_t i = 0; i < model.output_count(); ++i) look_at(model.output(i));
  for (size_t i = 0; i < model.state_count(); ++i) look_at(model.state(i));
  for (const std::string& key : model.metadata_keys()) look_at(model.metadata(key).value_or(""));
  for (size_t i = 0; i < model.step_count(); ++i) {
    const nnp_step& step = model.step(i);
    for (const char* node : std::span(step.nodes, step.node_count)) look_at(node);
  }
}

/// Blocks of the exact size, which ASan guards; zeroed and seeded, so that a finding can be had
/// again.
nnp_player_options limited_player(const char* isa) {
  return {.isa = isa,
          .allocate =
              [](void*, uint64_t size, uint64_t alignment) {
                return std::memset(operator new(size, std::align_val_t{alignment}), 0, size);
              },
          .deallocate = [](void*, void* memory,
                           uint64_t) { operator delete(memory, std::align_val_t{64}); },
          .memory_limit = kMemoryLimit,
          .seed = 1};
}

/// A step may rightly take the square of its memory, which under ASan would pass for a hang.
/// Cancelling shows the first segment's steps, and unlike preparing it follows no endless loop.
bool is_quick(const Model& model, Player& player, std::span<const TensorView> inputs) {
  try {
    const int32_t cancelled = 1;
    player.run(inputs, {.cancel = &cancelled});
  } catch (const Error& error) {
    if (error.code() != NNP_CANCELLED) throw;
  }
  for (size_t i = 0; i < model.step_count(); ++i) {
    if (player.step_profile(i).flops > kMostFlops) return false;
  }
  return true;
}

/// Into blocks of the exact sizes, which ASan guards.
void run_placed(const Model& model, Player& player, std::span<const TensorView> inputs) {
  struct Rooms {
    const Player& player;
    std::vector<Bytes> blocks;
  } rooms{player, std::vector<Bytes>(model.output_count())};
  nnp_run_options options = kRunLimits;
  options.place_context = &rooms;
  options.place_output = [](void* context, uint32_t index) -> void* {
    auto& [player, blocks] = *static_cast<Rooms*>(context);
    blocks[index].resize(player.output(index).bytes().size());
    return blocks[index].data();
  };
  player.run(inputs, options);
  for (size_t i = 0; i < model.output_count(); ++i) look_at(player.output(i).bytes());
}

bool run(const Model& model, Player& player, const std::vector<Array>& inputs) {
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const auto& [type, shape, data] : inputs) {
    views.emplace_back(type, data.data(), data.size(), shape);
  }
  if (!is_quick(model, player, views)) return false;
  player.run(views, kRunLimits);
  for (size_t i = 0; i < model.output_count(); ++i) look_at(player.output(i).bytes());
  run_placed(model, player, views);
  player.prepare(views);
  return true;
}

void handle_states(const Model& model, Player& player) {
  for (size_t i = 0; i < model.state_count(); ++i) {
    double bytes = nnp_type_size(model.state(i).type);
    for (const int64_t extent : player.state_shape(i)) bytes *= static_cast<double>(extent);
    if (bytes <= kMemoryLimit) player.restore_state(i, player.read_state(i).view());
  }
  player.trim();
}

/// Whether the action returned true, and was not refused.
template <class Action>
bool attempt(Author author, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.code() == NNP_INTERNAL_ERROR) found("an internal error: ", error.what());
    if (error.code() == NNP_INVALID_MODEL && author == Author::Converter) {
      found("the converter wrote an invalid file: ", error.what());
    }
    return false;
  }
}

bool play_on(const Model& model, const nnp_player_options& options, Author author) {
  Player player(model, options);
  bool ran = false;
  for (const Feed& feed : kFeeds) {
    const auto inputs = inputs_for(model, feed);
    if (inputs) ran |= attempt(author, [&] { return run(model, player, *inputs); });
    if (feed.extent < 0) attempt(author, [&] { return handle_states(model, player), true; });
  }
  player.reset_states();
  return ran;
}

}  // namespace

std::vector<const nnp_layer*> sound_layers() {
  std::vector<const nnp_layer*> layers;
  for (const nnp_layer* const* layer = nnp_plugin_layers(); *layer != nullptr; ++layer) {
    if (std::string_view((*layer)->name) != "Careless") layers.push_back(*layer);
  }
  return layers;
}

std::optional<std::vector<Array>> tame_inputs(const Model& model) {
  return inputs_for(model, kFeeds[0]);
}

bool play(std::span<const std::byte> file, Author author) {
  return attempt(author, [&] {
    const Model model(file, NNP_LOAD_VERIFY_WEIGHTS, sound_layers());
    look_at(model);
    static const Pool pool(2);
    nnp_player_options threaded = limited_player("portable");
    threaded.pool = pool.get();
    // What binds on no shape here would not on another set, and most mutants end so.
    if (!play_on(model, threaded, author)) return false;
    for (const char* isa : {"avx2", "avx512", "neon"}) {
      attempt(author, [&] { return play_on(model, limited_player(isa), author); });
    }
    return true;
  });
}

}  // namespace nnplay::fuzz
