// Runs a model with one float32 input on a ramp from 0 to 1, and prints its first output.
//
//   c++ -std=c++20 play.cpp $(pkg-config --cflags --libs nnplay) -o play && ./play model.nnp
#include <cstdio>
#include <nnplay/nnplay.hpp>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s MODEL.nnp\n", argv[0]);
    return 2;
  }
  try {
    const nnplay::Model model(argv[1]);
    nnplay::Player player(model, {.threads = nnp_available_cpus()});

    // Any shape that the model allows would do.
    const std::span shape(model.input(0).typical_shape, model.input(0).rank);
    size_t count = 1;
    for (const int64_t size : shape) count *= size;
    std::vector<float> values(count);
    for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i) / count;

    player.run({nnplay::TensorView(values, shape)});
    // An output belongs to the player, until its next run.
    for (const float result : player.output(0).values<float>()) std::printf("%g\n", result);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
