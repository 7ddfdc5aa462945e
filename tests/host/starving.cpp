// test-starving MODEL.nnp: fails each allocation in turn, from loading a file to running it.
//
// Each failure must give NNP_OUT_OF_MEMORY or do no harm, leave the player usable, and leak
// nothing. Prints how many allocations there were.
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "nnplay/nnplay.hpp"
#include "tests/player/allocations.h"

namespace nnplay::test {
namespace {

using Bytes = std::vector<std::byte>;

void expect(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

/// Of the typical shapes: a ramp in floats, and zeros in any other type.
class TypicalInputs {
 public:
  explicit TypicalInputs(const Model& model) : data_(model.input_count()) {
    for (size_t i = 0; i < data_.size(); ++i) {
      const nnp_port& port = model.input(i);
      const std::span shape(port.typical_shape, port.rank);
      const size_t count = TensorView(port.type, nullptr, 0, shape).elements();
      data_[i].resize(2 * count);
      for (size_t at = 0; at < count && port.type == NNP_FLOAT32; ++at) {
        data_[i][at] = static_cast<float>(at % 17) / 17;
      }
      views_.emplace_back(port.type, data_[i].data(), count * nnp_type_size(port.type), shape);
    }
  }

  std::span<const TensorView> views() const { return views_; }

 private:
  std::vector<std::vector<float>> data_;
  std::vector<TensorView> views_;
};

std::vector<Bytes> outputs_of(const Model& model, const Player& player) {
  std::vector<Bytes> outputs;
  for (size_t i = 0; i < model.output_count(); ++i) {
    const std::span<const std::byte> bytes = player.output(i).bytes();
    outputs.emplace_back(bytes.begin(), bytes.end());
  }
  return outputs;
}

/// What the process holds besides allocations: open files, and mappings of this one.
int64_t handles(const std::string& path) {
  int64_t count = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) count += line.ends_with(path) ? 1 : 0;
  return count;
}

struct Trial {
  std::string path;
  nnp_player_options options;
  std::span<const TensorView> inputs;
  std::vector<Bytes> answer;

  /// Returns whether the shortage came before the end of the run.
  bool starve(int64_t granted, int64_t refused) const {
    std::optional<Model> model;
    std::optional<Player> player;
    bool felt = false;
    bool ran = false;
    {
      const Shortage shortage(granted, refused);
      try {
        player.emplace(model.emplace(path), options);
        player->prepare(inputs);
        player->run(inputs);
        ran = true;
      } catch (const Error& error) {
        if (error.code() != NNP_OUT_OF_MEMORY || !shortage.was_felt()) throw;
      } catch (const std::bad_alloc&) {
        ran = false;  // in the C++ header, which allocates too
      }
      felt = shortage.was_felt();
    }
    if (!model || !player) return felt;
    if (!ran) player->run(inputs);
    expect(outputs_of(*model, *player) == answer,
           "the answer is wrong after " + std::to_string(granted) + " allocations");
    return felt;
  }

  /// Returns how many allocations there are.
  int64_t starve_each(int64_t refused) const {
    for (int64_t granted = 0;; ++granted) {
      const int64_t before = live_allocations();
      const bool felt = starve(granted, refused);
      const bool leaks = live_allocations() != before;
      expect(!leaks, "memory leaks after " + std::to_string(granted) + " allocations");
      if (!felt) return granted;
    }
  }
};

int64_t starve_file(const std::string& path) {
  const Model model(path);
  const TypicalInputs inputs(model);
  Player player(model);
  player.run(inputs.views());
  Trial trial = {path, {.threads = 2}, inputs.views(), outputs_of(model, player)};

  const int64_t handles_before = handles(path);
  trial.starve_each(Shortage::kLasting);
  // Large blocks are mapped, so they can be refused only by an allocator of the caller's.
  trial.options.allocate = [](void*, uint64_t size, uint64_t alignment) {
    return counted_allocate(size, alignment);
  };
  trial.options.deallocate = [](void*, void* memory, uint64_t) { counted_free(memory); };
  const int64_t count = trial.starve_each(1);
  expect(handles(path) == handles_before, "a file is left open or mapped");
  return count;
}

}  // namespace
}  // namespace nnplay::test

int main(int argc, char** argv) try {
  nnplay::test::expect(argc == 2, "usage: test-starving MODEL.nnp");
  const int64_t count = nnplay::test::starve_file(std::filesystem::canonical(argv[1]));
  std::puts(std::to_string(count).c_str());
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
