// Where nnplay.mjs expects the fields of the C API's structs.
#include <cstddef>

#include "nnplay/nnplay.h"

static_assert(offsetof(nnp_tensor, type) == 4 && offsetof(nnp_tensor, data) == 8 &&
              offsetof(nnp_tensor, byte_size) == 16 && offsetof(nnp_tensor, rank) == 24 &&
              offsetof(nnp_tensor, shape) == 28 && sizeof(nnp_tensor) == 40);
static_assert(offsetof(nnp_load_options, flags) == 4 &&
              offsetof(nnp_load_options, max_steps) == 16 &&
              offsetof(nnp_load_options, max_registers) == 24);
static_assert(offsetof(nnp_port, type) == 4 && offsetof(nnp_port, name) == 8 &&
              offsetof(nnp_port, rank) == 12 && offsetof(nnp_port, pixels) == 16 &&
              offsetof(nnp_port, shape) == 20 && offsetof(nnp_port, axis_names) == 36);
static_assert(offsetof(nnp_player_options, isa) == 12 &&
              offsetof(nnp_player_options, memory_limit) == 48 &&
              offsetof(nnp_player_options, seed) == 56 &&
              offsetof(nnp_player_options, has_seed) == 64);
static_assert(offsetof(nnp_run_options, timeout_us) == 16 &&
              offsetof(nnp_run_options, max_loop_trips) == 32);
