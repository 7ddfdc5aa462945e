// Plays files for the Python tests on a CPU that has only the player: an emulated one, say.
//
// It answers the requests of remote_player.py from standard input until that ends. Both ways, a
// number is 64 bits, a string is its size and its bytes, and a tensor is its type, rank, shape and
// a string. An answer is an nnp_code, followed by the results or by the error's message.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nnplay/nnplay.h"
#include "tests/system/system.h"

// Those of tests/layers/trial_layers.c, which is linked in.
extern "C" const nnp_layer* const* nnp_plugin_layers();

namespace {

enum Request : int64_t { kCreate, kRun, kFree };

void read_bytes(void* to, size_t size) {
  if (std::fread(to, 1, size, stdin) != size) std::exit(0);
}

int64_t read_number() {
  int64_t number = 0;
  read_bytes(&number, sizeof number);
  return number;
}

std::string read_string() {
  std::string text(read_number(), 0);
  read_bytes(text.data(), text.size());
  return text;
}

void write_number(int64_t number) { std::fwrite(&number, sizeof number, 1, stdout); }

void write_string(std::string_view text) {
  write_number(std::ssize(text));
  if (!text.empty()) std::fwrite(text.data(), 1, text.size(), stdout);
}

/// Begins an answer, and returns whether results are to follow.
bool write_status(nnp_error* error) {
  write_number(nnp_error_code(error));
  if (error == nullptr) return true;
  write_string(nnp_error_message(error));
  nnp_error_free(error);
  return false;
}

struct FreePlayer {
  void operator()(nnp_player* player) const { nnp_player_free(player); }
};
using Player = std::unique_ptr<nnp_player, FreePlayer>;

void create(Player& player) {
  const std::string path = read_string();
  const auto threads = static_cast<uint32_t>(read_number());
  const std::string isa = read_string();
  const auto seed = static_cast<uint64_t>(read_number());
  const nnp_player_options options{
      .struct_size = sizeof options, .threads = threads, .isa = isa.c_str(), .seed = seed};
  nnp_load_options loading{.struct_size = sizeof loading, .layers = nnp_plugin_layers()};
  while (loading.layers[loading.layer_count] != nullptr) ++loading.layer_count;
  nnp_model* model = nullptr;
  nnp_player* created = nullptr;
  nnp_error* error = nnp_model_load(path.c_str(), &loading, &model);
  if (error == nullptr) error = nnp_player_create(model, &options, &created);
  nnp_model_free(model);
  player.reset(created);
  if (write_status(error)) write_string(nnp_player_isa(created));
}

struct Input {
  std::vector<int64_t> shape;
  std::string bytes;
  nnp_tensor tensor;

  void read() {
    const auto type = static_cast<nnp_type>(read_number());
    shape.resize(read_number());
    for (int64_t& size : shape) size = read_number();
    bytes = read_string();
    tensor = {.struct_size = sizeof tensor,
              .type = type,
              .data = bytes.data(),
              .byte_size = bytes.size(),
              .rank = static_cast<uint32_t>(shape.size()),
              .shape = shape.data()};
  }
};

void write_tensor(const nnp_tensor& tensor) {
  write_number(tensor.type);
  write_number(tensor.rank);
  for (uint32_t axis = 0; axis < tensor.rank; ++axis) write_number(tensor.shape[axis]);
  write_string({static_cast<const char*>(tensor.data), tensor.byte_size});
}

void run(nnp_player* player) {
  const int64_t outputs = read_number();
  std::vector<Input> inputs(read_number());
  std::vector<const nnp_tensor*> tensors;
  for (Input& input : inputs) {
    input.read();
    tensors.push_back(&input.tensor);
  }
  if (!write_status(nnp_player_run(player, tensors.data(), tensors.size(), nullptr))) return;
  write_number(static_cast<int64_t>(nnp_player_arena_bytes(player)));
  for (int64_t i = 0; i < outputs; ++i) write_tensor(*nnp_player_output(player, i));
}

}  // namespace

int main() {
  nnplay::test::use_binary_streams();
  std::map<int64_t, Player> players;
  for (;; std::fflush(stdout)) {
    const int64_t request = read_number();
    const int64_t key = read_number();
    switch (request) {
      case kCreate: create(players[key]); break;
      case kRun: run(players[key].get()); break;
      case kFree: players.erase(key); break;
      default: return 1;
    }
  }
}
