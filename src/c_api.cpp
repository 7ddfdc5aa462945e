// The C API: checks the caller's pointers and structs, and turns exceptions into errors.
#include <algorithm>
#include <cstring>
#include <new>

#include "nnplay/nnplay.h"
#include "schema/fields.h"
#include "src/base/message.h"
#include "src/base/sized_struct.h"
#include "src/load/layers.h"
#include "src/onednn/plugin.h"
#include "src/platform/process.h"
#include "src/run/player.h"

using namespace nnplay;
using namespace nnplay::player;

struct nnp_error {
  nnp_code code;
  const char* message;
  uint64_t bytes_needed;
};

struct nnp_model {
  std::shared_ptr<const Model> model;
};

struct nnp_pool {
  std::shared_ptr<ThreadPool> pool;
};

struct nnp_player : Player {
  using Player::Player;
};

namespace {

/// More is surely a mistake, such as a negative number.
constexpr uint32_t kMaxThreads = 4096;

/// For when not even an error can be allocated.
nnp_error no_memory = {NNP_OUT_OF_MEMORY, "out of memory", 0};

/// One allocation holds the error and then its message.
nnp_error* make_error(nnp_code code, const char* message, uint64_t bytes_needed = 0) noexcept {
  const size_t size = std::strlen(message) + 1;
  void* memory = operator new(sizeof(nnp_error) + size, std::nothrow);
  if (memory == nullptr) return &no_memory;
  char* copy = static_cast<char*>(memory) + sizeof(nnp_error);
  std::memcpy(copy, message, size);
  return new (memory) nnp_error{code, copy, bytes_needed};
}

nnp_error* current_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return make_error(error.code, error.what(), error.bytes_needed);
  } catch (const std::bad_alloc&) {
    return &no_memory;
  } catch (const std::exception& error) {
    return make_error(NNP_INTERNAL_ERROR, error.what());
  } catch (...) {
    return make_error(NNP_INTERNAL_ERROR, "an unknown exception");
  }
}

template <class Body>
nnp_error* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

/// For the functions that cannot return an error.
template <class Result, class Body>
Result guarded_or(Result fallback, const Body& body) noexcept {
  Result result = fallback;
  nnp_error_free(guarded([&] { result = body(); }));
  return result;
}

template <class T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) fail(NNP_INVALID_ARGUMENT, "the argument `{}` is null", {name});
  return pointer;
}

/// Clears a result, so that it is null after a failure.
template <class T>
T*& cleared(T** result, const char* name) {
  return *not_null(result, name) = nullptr;
}

/// The caller's struct may be that of an older header, or of a newer one if it asks nothing new.
template <class Options>
Options read_options(const Options* given) {
  Options options = {};
  if (given == nullptr) return options;
  const size_t size = given->struct_size;
  if (size == sizeof options) return *given;
  if (size < sizeof given->struct_size) {
    fail(NNP_INVALID_ARGUMENT, "set the options' struct_size to their sizeof");
  }
  refuse_newer_fields(*given, "the options");
  std::memcpy(&options, given, std::min(size, sizeof options));
  return options;
}

nnp_load_options load_options(const nnp_load_options* given) {
  const nnp_load_options options = read_options(given);
  const uint32_t flags = options.flags;
  if ((flags & ~(NNP_LOAD_COPY | NNP_LOAD_BORROW | NNP_LOAD_VERIFY_WEIGHTS |
                 NNP_LOAD_WITHOUT_LAYERS | NNP_LOAD_MAP)) != 0) {
    fail(NNP_INVALID_ARGUMENT, "the load flags {} include an unknown one", {flags});
  }
  if ((flags & NNP_LOAD_COPY) != 0 && (flags & NNP_LOAD_BORROW) != 0) {
    fail(NNP_INVALID_ARGUMENT, "give NNP_LOAD_COPY or NNP_LOAD_BORROW, not both");
  }
  if ((flags & NNP_LOAD_COPY) != 0 && (flags & NNP_LOAD_MAP) != 0) {
    fail(NNP_INVALID_ARGUMENT, "give NNP_LOAD_COPY or NNP_LOAD_MAP, not both");
  }
  if (options.layer_count > 0) not_null(options.layers, "layers");
  const std::string problem = nnplay::validate_layers({options.layers, options.layer_count});
  if (!problem.empty()) throw Error(NNP_INVALID_ARGUMENT, problem);
  return options;
}

nnp_model* make_model(ModelFile file, const nnp_load_options& options) {
  return new nnp_model{std::make_shared<Model>(std::move(file), options)};
}

/// Null for one thread.
std::shared_ptr<ThreadPool> make_pool(uint32_t threads, bool is_shared = false) {
  if (threads > kMaxThreads) {
    fail(NNP_INVALID_ARGUMENT, "expected at most {} threads, got {}", {kMaxThreads, threads});
  }
  if (threads <= 1) return nullptr;
  const uint32_t teams = is_shared ? (nnp_available_cpus() + threads - 1) / threads : 1;
  return std::make_shared<ThreadPool>(threads, teams);
}

InputList input_list(const nnp_tensor* const* inputs, uint32_t count) {
  return {count > 0 ? not_null(inputs, "inputs") : inputs, count};
}

/// One of a model's lists, which a null model has empty.
template <class T>
std::span<const T> list_of(const nnp_model* model, std::span<const T> (Model::*list)() const) {
  return model != nullptr ? (*model->model.*list)() : std::span<const T>();
}

template <class T>
const T* entry(std::span<const T> list, uint32_t index) {
  return index < list.size() ? &list[index] : nullptr;
}

const auto& metadata_of(const nnp_model* model) {
  return items(model != nullptr ? model->model->program().metadata() : nullptr);
}

nnplay::ElementType element_type(nnp_type type) {
  return static_cast<nnplay::ElementType>(type >= 0 && type <= UINT8_MAX ? type : 0);
}

}  // namespace

const char* nnp_version() { return NNP_VERSION; }

nnp_code nnp_error_code(const nnp_error* error) { return error ? error->code : NNP_OK; }
const char* nnp_error_message(const nnp_error* error) { return error ? error->message : ""; }
uint64_t nnp_error_bytes_needed(const nnp_error* error) { return error ? error->bytes_needed : 0; }

void nnp_error_free(nnp_error* error) {
  if (error != &no_memory) operator delete(error);
}

uint32_t nnp_type_size(nnp_type type) { return nnplay::size_of(element_type(type)); }
const char* nnp_type_name(nnp_type type) { return nnplay::name_of(element_type(type)); }

nnp_error* nnp_plugin_open(const char* path, const nnp_layer* const** layers,
                           uint32_t* layer_count) {
  return guarded([&] {
    const nnp_layer* const*& list = cleared(layers, "layers");
    *not_null(layer_count, "layer_count") = 0;
    const nnplay::Layers offered = open_plugin(not_null(path, "path"));
    list = offered.data();
    *layer_count = offered.size();
  });
}

nnp_error* nnp_model_load(const char* path, const nnp_load_options* options, nnp_model** model) {
  return guarded([&] {
    nnp_model*& result = cleared(model, "model");
    not_null(path, "path");
    const nnp_load_options settings = load_options(options);
    result = make_model(load_file(path, settings.flags), settings);
  });
}

nnp_error* nnp_model_load_memory(const void* data, uint64_t size, const nnp_load_options* options,
                                 nnp_model** model) {
  return guarded([&] {
    nnp_model*& result = cleared(model, "model");
    if (size > 0) not_null(data, "data");
    const std::span bytes(static_cast<const std::byte*>(data), size);
    const nnp_load_options settings = load_options(options);
    result = make_model(load_memory(bytes, settings.flags), settings);
  });
}

nnp_error* nnp_model_load_written(uint64_t size, nnp_file_writer write, void* context,
                                  const nnp_load_options* options, nnp_model** model) {
  return guarded([&] {
    nnp_model*& result = cleared(model, "model");
    not_null(write, "write");
    const nnp_load_options settings = load_options(options);
    result = make_model(load_written(size, write, context, settings.flags), settings);
  });
}

void nnp_model_free(nnp_model* model) { delete model; }

uint32_t nnp_model_input_count(const nnp_model* model) {
  return list_of(model, &Model::inputs).size();
}

uint32_t nnp_model_output_count(const nnp_model* model) {
  return list_of(model, &Model::outputs).size();
}

uint32_t nnp_model_state_count(const nnp_model* model) {
  return list_of(model, &Model::states).size();
}

uint32_t nnp_model_step_count(const nnp_model* model) {
  return list_of(model, &Model::steps).size();
}

const nnp_port* nnp_model_input(const nnp_model* model, uint32_t index) {
  return entry(list_of(model, &Model::inputs), index);
}

const nnp_port* nnp_model_output(const nnp_model* model, uint32_t index) {
  return entry(list_of(model, &Model::outputs), index);
}

const nnp_port* nnp_model_state(const nnp_model* model, uint32_t index) {
  return entry(list_of(model, &Model::states), index);
}

const nnp_step* nnp_model_step(const nnp_model* model, uint32_t index) {
  return entry(list_of(model, &Model::steps), index);
}

uint32_t nnp_model_metadata_count(const nnp_model* model) { return metadata_of(model).size(); }

const char* nnp_model_metadata_key(const nnp_model* model, uint32_t index) {
  const auto& metadata = metadata_of(model);
  return index < metadata.size() ? metadata[index]->key()->c_str() : nullptr;
}

const char* nnp_model_metadata(const nnp_model* model, const char* key, uint64_t* size) {
  if (size != nullptr) *size = 0;
  if (key == nullptr) return nullptr;
  for (const nnplay::schema::Metadata* pair : metadata_of(model)) {
    if (std::strcmp(pair->key()->c_str(), key) != 0) continue;
    if (size != nullptr) *size = pair->value()->size();
    return pair->value()->c_str();
  }
  return nullptr;
}

const char* nnp_model_producer(const nnp_model* model) {
  return model ? text(model->model->program().producer()) : "";
}

uint32_t nnp_model_format_version(const nnp_model* model) {
  return model ? model->model->format_version() : 0;
}

uint64_t nnp_model_weight_bytes(const nnp_model* model) {
  return list_of(model, &Model::weights).size();
}

const void* nnp_model_file(const nnp_model* model, uint64_t* size) {
  const std::span<const std::byte> file = list_of(model, &Model::file);
  if (size != nullptr) *size = file.size();
  return file.data();
}

uint32_t nnp_available_cpus() { return guarded_or(1, available_cpus); }

nnp_error* nnp_pool_create(uint32_t threads, nnp_pool** pool) {
  return guarded([&] {
    nnp_pool*& result = cleared(pool, "pool");
    result = new nnp_pool{make_pool(threads)};
  });
}

nnp_error* nnp_pool_create_shared(uint32_t threads, nnp_pool** pool) {
  return guarded([&] {
    nnp_pool*& result = cleared(pool, "pool");
    result = new nnp_pool{make_pool(threads, /*is_shared=*/true)};
  });
}

void nnp_pool_free(nnp_pool* pool) { delete pool; }

nnp_error* nnp_register_onednn(const nnp_onednn* plugin) {
  return guarded([&] { onednn::register_plugin(plugin); });
}

nnp_error* nnp_player_create(const nnp_model* model, const nnp_player_options* options,
                             nnp_player** player) {
  return guarded([&] {
    nnp_player*& result = cleared(player, "player");
    not_null(model, "model");
    const nnp_player_options settings = read_options(options);
    result = new nnp_player(
        model->model, settings.pool ? settings.pool->pool : make_pool(settings.threads), settings);
  });
}

void nnp_player_free(nnp_player* player) { delete player; }

const char* nnp_player_isa(const nnp_player* player) {
  return player ? player->machine().kernels.name : "";
}

uint32_t nnp_player_threads(const nnp_player* player) {
  return player ? player->machine().threads : 0;
}

nnp_error* nnp_player_prepare(nnp_player* player, const nnp_tensor* const* inputs,
                              uint32_t input_count) {
  return guarded([&] { not_null(player, "player")->prepare(input_list(inputs, input_count)); });
}

nnp_error* nnp_player_run(nnp_player* player, const nnp_tensor* const* inputs, uint32_t input_count,
                          const nnp_run_options* options) {
  return guarded([&] {
    not_null(player, "player")->run(input_list(inputs, input_count), read_options(options));
  });
}

const nnp_tensor* nnp_player_output(const nnp_player* player, uint32_t index) {
  return player ? player->output(index) : nullptr;
}

uint64_t nnp_player_arena_bytes(const nnp_player* player) {
  return player ? player->arena_bytes() : 0;
}

uint64_t nnp_player_memory_bytes(const nnp_player* player) {
  return player ? player->memory_bytes() : 0;
}

void nnp_player_trim(nnp_player* player) {
  if (player != nullptr) nnp_error_free(guarded([&] { player->trim(); }));
}

void nnp_player_reset_states(nnp_player* player) {
  if (player != nullptr) player->reset_states();
}

const int64_t* nnp_player_state_shape(const nnp_player* player, uint32_t index) {
  return player ? player->state_shape(index) : nullptr;
}

nnp_error* nnp_player_read_state(nnp_player* player, uint32_t index, void* data,
                                 uint64_t byte_size) {
  return guarded([&] { not_null(player, "player")->read_state(index, data, byte_size); });
}

nnp_error* nnp_player_restore_state(nnp_player* player, uint32_t index, const nnp_tensor* value) {
  return guarded([&] { not_null(player, "player")->restore_state(index, value); });
}

const nnp_step_profile* nnp_player_step_profile(nnp_player* player, uint32_t index) {
  if (player == nullptr) return nullptr;
  return guarded_or<const nnp_step_profile*>(nullptr, [&] { return player->step_profile(index); });
}
