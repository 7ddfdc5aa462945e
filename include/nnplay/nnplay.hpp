// nnplay's player for C++20: ownership, spans and exceptions over the C API, whose contracts hold.
//
//   nnplay::Model model("model.nnp");
//   nnplay::Player player(model);
//   player.run({nnplay::TensorView(image, {1, 3, 224, 224})});
//   std::span<const float> scores = player.output(0).values<float>();
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "nnplay/nnplay.h"

namespace nnplay {

/// What everything in this header throws.
class Error : public std::runtime_error {
 public:
  Error(nnp_code code, const std::string& message, uint64_t bytes_needed = 0)
      : std::runtime_error(message), code_(code), bytes_needed_(bytes_needed) {}

  nnp_code code() const { return code_; }
  uint64_t bytes_needed() const { return bytes_needed_; }

 private:
  nnp_code code_;
  uint64_t bytes_needed_;
};

namespace api_detail {

template <auto kFree>
struct Deleter {
  template <class T>
  void operator()(T* handle) const {
    kFree(handle);
  }
};

template <class T, auto kFree>
using Handle = std::unique_ptr<T, Deleter<kFree>>;

inline void check(nnp_error* error) {
  if (error == nullptr) return;
  const Handle<nnp_error, nnp_error_free> owner(error);
  throw Error(nnp_error_code(error), nnp_error_message(error), nnp_error_bytes_needed(error));
}

template <class T>
const T& found(const T* entry, const char* what, size_t index) {
  if (entry != nullptr) return *entry;
  throw Error(NNP_INVALID_ARGUMENT, std::string("there is no ") + what + std::to_string(index));
}

/// Keeps an index beyond 32 bits out of range.
inline uint32_t narrow(size_t index) {
  return static_cast<uint32_t>(std::min<size_t>(index, UINT32_MAX));
}

template <class T>
concept Path = requires(const T& path) { path.u8string(); };

std::string utf8(const Path auto& path) {
  const auto text = path.u8string();
  return {text.begin(), text.end()};
}

template <class T>
constexpr nnp_type type_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "not an element type");
  if (std::is_same_v<T, bool>) return NNP_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? NNP_FLOAT32 : NNP_FLOAT64;
  constexpr bool kSigned = std::is_signed_v<T>;
  switch (sizeof(T)) {
    case 1: return kSigned ? NNP_INT8 : NNP_UINT8;
    case 2: return kSigned ? NNP_INT16 : NNP_UINT16;
    case 4: return kSigned ? NNP_INT32 : NNP_UINT32;
    default: return kSigned ? NNP_INT64 : NNP_UINT64;
  }
}

/// A shape or strides, made from a braced list or any contiguous range of int64_t.
class Axes {
 public:
  static constexpr size_t kCapacity = 12;

  // Only the entries in use are set or copied: clearing all would show beside a tiny model.
  Axes() {}
  Axes(const Axes& other) { assign(other.span()); }
  Axes& operator=(const Axes& other) {
    if (this != &other) assign(other.span());
    return *this;
  }

  Axes(std::initializer_list<int64_t> values) : Axes(std::span(values)) {}
  template <std::ranges::contiguous_range Range>
  Axes(const Range& values) {
    if (std::ranges::size(values) > kCapacity) {
      throw Error(NNP_INVALID_ARGUMENT, "a tensor has at most 12 axes");
    }
    assign(values);
  }

  std::span<const int64_t> span() const { return {values_.data(), size_}; }

 private:
  void assign(std::span<const int64_t> values) {
    size_ = 0;
    for (const int64_t value : values) values_[size_++] = value;
  }

  size_t size_ = 0;
  std::array<int64_t, kCapacity> values_;
};

}  // namespace api_detail

/// A tensor whose data is borrowed. It keeps its own copy of the shape, and never allocates.
class TensorView {
 public:
  using Axes = api_detail::Axes;

  TensorView() = default;

  /// Dense and row-major, over a vector, array or span of numbers.
  template <std::ranges::contiguous_range Range>
  TensorView(const Range& values, const Axes& shape)
      : TensorView(api_detail::type_of<std::ranges::range_value_t<Range>>(),
                   std::ranges::data(values), std::as_bytes(std::span(values)).size(), shape) {}

  /// Any type and layout, with the meanings of `nnp_tensor`. No strides means dense.
  TensorView(nnp_type type, const void* data, uint64_t byte_size, const Axes& shape,
             const Axes& byte_strides = {})
      : type_(type), data_(data), byte_size_(byte_size), shape_(shape), strides_(byte_strides) {
    if (!strides_.span().empty() && strides_.span().size() != rank()) {
      throw Error(NNP_INVALID_ARGUMENT, "a tensor needs one stride for each axis, or none");
    }
  }

  explicit TensorView(const nnp_tensor& tensor)
      : TensorView(tensor.type, tensor.data, tensor.byte_size, std::span(tensor.shape, tensor.rank),
                   std::span(tensor.byte_strides, tensor.byte_strides ? tensor.rank : 0)) {}

  nnp_type type() const { return type_; }
  const void* data() const { return data_; }
  uint64_t byte_size() const { return byte_size_; }
  size_t rank() const { return shape().size(); }
  std::span<const int64_t> shape() const { return shape_.span(); }
  std::span<const int64_t> byte_strides() const { return strides_.span(); }

  size_t elements() const {
    size_t count = 1;
    for (const int64_t extent : shape()) count *= static_cast<size_t>(extent);
    return count;
  }

  /// The data of a dense tensor; empty if it has none.
  std::span<const std::byte> bytes() const {
    if (!byte_strides().empty()) throw Error(NNP_INVALID_ARGUMENT, "the tensor is not dense");
    if (data_ == nullptr) return {};
    const uint64_t size = std::min<uint64_t>(elements() * nnp_type_size(type_), byte_size_);
    return {static_cast<const std::byte*>(data_), static_cast<size_t>(size)};
  }

  /// The same as numbers. Throws if they are not of type T.
  template <class T>
  std::span<const T> values() const {
    if (api_detail::type_of<T>() != type_) {
      throw Error(NNP_INVALID_ARGUMENT, std::string("the tensor holds ") + nnp_type_name(type_) +
                                            ", not " + nnp_type_name(api_detail::type_of<T>()));
    }
    return {static_cast<const T*>(data_), bytes().size() / sizeof(T)};
  }

  /// For the C API. It points into this view.
  nnp_tensor c_tensor() const {
    return {sizeof(nnp_tensor),
            type_,
            data_,
            byte_size_,
            static_cast<uint32_t>(rank()),
            shape().data(),
            byte_strides().empty() ? nullptr : byte_strides().data()};
  }

 private:
  nnp_type type_ = 0;
  const void* data_ = nullptr;
  uint64_t byte_size_ = 0;
  Axes shape_;
  Axes strides_;
};

/// The layers of the plug-ins at these paths, which stay loaded for the life of the process.
inline std::vector<const nnp_layer*> open_plugins(const std::vector<std::string>& paths) {
  std::vector<const nnp_layer*> all;
  for (const std::string& path : paths) {
    const nnp_layer* const* layers = nullptr;
    uint32_t count = 0;
    api_detail::check(nnp_plugin_open(path.c_str(), &layers, &count));
    all.insert(all.end(), layers, layers + count);
  }
  return all;
}

/// A loaded .nnp file. Any number of threads may share it, and its players keep it alive.
class Model {
 public:
  using Layers = std::span<const nnp_layer* const>;

  /// `flags` are the NNP_LOAD_ constants. `layers` are those of the user that the file may name.
  explicit Model(const std::string& path, uint32_t flags = 0, Layers layers = {})
      : Model(path, options_for(flags, layers)) {}
  explicit Model(std::span<const std::byte> bytes, uint32_t flags = 0, Layers layers = {})
      : Model(bytes, options_for(flags, layers)) {}

  /// The options' `struct_size` is filled in here.
  Model(const std::string& path, nnp_load_options options) {
    options.struct_size = sizeof options;
    nnp_model* model = nullptr;
    api_detail::check(nnp_model_load(path.c_str(), &options, &model));
    handle_.reset(model);
  }

  Model(std::span<const std::byte> bytes, nnp_load_options options) {
    options.struct_size = sizeof options;
    nnp_model* model = nullptr;
    api_detail::check(nnp_model_load_memory(bytes.data(), bytes.size(), &options, &model));
    handle_.reset(model);
  }

  /// `write(std::span<std::byte>)` fills the model's own memory with a file of this size.
  template <std::invocable<std::span<std::byte>> Write>
  Model(size_t size, const Write& write, uint32_t flags = 0, Layers layers = {}) {
    struct Call {
      const Write& write;
      std::exception_ptr thrown;
    } call{write, nullptr};
    const auto writer = [](void* context, void* file, uint64_t bytes) -> int32_t {
      Call& own = *static_cast<Call*>(context);
      try {
        own.write(std::span(static_cast<std::byte*>(file), static_cast<size_t>(bytes)));
        return 0;
      } catch (...) {
        own.thrown = std::current_exception();
        return 1;
      }
    };
    nnp_load_options options = options_for(flags, layers);
    options.struct_size = sizeof options;
    nnp_model* model = nullptr;
    nnp_error* error = nnp_model_load_written(size, writer, &call, &options, &model);
    if (call.thrown) {
      nnp_error_free(error);
      std::rethrow_exception(call.thrown);
    }
    api_detail::check(error);
    handle_.reset(model);
  }

  /// A std::filesystem::path, whose own characters are not UTF-8 on Windows.
  template <api_detail::Path Path>
  explicit Model(const Path& path, uint32_t flags = 0, Layers layers = {})
      : Model(api_detail::utf8(path), flags, layers) {}
  template <api_detail::Path Path>
  Model(const Path& path, const nnp_load_options& options)
      : Model(api_detail::utf8(path), options) {}

  size_t input_count() const { return nnp_model_input_count(get()); }
  size_t output_count() const { return nnp_model_output_count(get()); }
  size_t state_count() const { return nnp_model_state_count(get()); }
  size_t step_count() const { return nnp_model_step_count(get()); }

  const nnp_port& input(size_t index) const {
    return api_detail::found(nnp_model_input(get(), api_detail::narrow(index)), "input ", index);
  }
  const nnp_port& output(size_t index) const {
    return api_detail::found(nnp_model_output(get(), api_detail::narrow(index)), "output ", index);
  }
  const nnp_port& state(size_t index) const {
    return api_detail::found(nnp_model_state(get(), api_detail::narrow(index)), "state ", index);
  }
  const nnp_step& step(size_t index) const {
    return api_detail::found(nnp_model_step(get(), api_detail::narrow(index)), "step ", index);
  }

  /// The position of the port with this name. The error lists the names that there are.
  size_t input_index(std::string_view name) const { return find(name, "input", nnp_model_input); }
  size_t output_index(std::string_view name) const {
    return find(name, "output", nnp_model_output);
  }
  size_t state_index(std::string_view name) const { return find(name, "state", nnp_model_state); }

  std::vector<std::string> metadata_keys() const {
    std::vector<std::string> keys(nnp_model_metadata_count(get()));
    for (uint32_t i = 0; i < keys.size(); ++i) keys[i] = nnp_model_metadata_key(get(), i);
    return keys;
  }

  std::optional<std::string_view> metadata(const std::string& key) const {
    uint64_t size = 0;
    const char* value = nnp_model_metadata(get(), key.c_str(), &size);
    if (value == nullptr) return std::nullopt;
    return std::string_view(value, static_cast<size_t>(size));
  }

  const char* producer() const { return nnp_model_producer(get()); }
  uint32_t format_version() const { return nnp_model_format_version(get()); }
  uint64_t weight_bytes() const { return nnp_model_weight_bytes(get()); }

  const nnp_model* get() const { return handle_.get(); }

 private:
  static nnp_load_options options_for(uint32_t flags, Layers layers) {
    nnp_load_options options = {};
    options.flags = flags;
    options.layers = layers.data();
    options.layer_count = api_detail::narrow(layers.size());
    return options;
  }

  size_t find(std::string_view name, const char* role, decltype(&nnp_model_input) port_at) const {
    for (uint32_t i = 0; const nnp_port* port = port_at(get(), i); ++i) {
      if (name == port->name) return i;
    }
    std::string message = std::string("the model has no ") + role + " \"";
    message.append(name).append("\"; it has ");
    for (uint32_t i = 0; const nnp_port* port = port_at(get(), i); ++i) {
      message.append(i > 0 ? ", \"" : "\"").append(port->name).append("\"");
    }
    throw Error(NNP_INVALID_ARGUMENT, port_at(get(), 0) ? message : message + "none");
  }

  api_detail::Handle<nnp_model, nnp_model_free> handle_;
};

/// Threads that several players can share. Its players keep it alive.
class Pool {
 public:
  /// `threads` counts the caller. For `is_shared`, see nnp_pool_create_shared.
  explicit Pool(uint32_t threads = nnp_available_cpus(), bool is_shared = false) {
    nnp_pool* pool = nullptr;
    api_detail::check((is_shared ? nnp_pool_create_shared : nnp_pool_create)(threads, &pool));
    handle_.reset(pool);
  }

  nnp_pool* get() const { return handle_.get(); }

 private:
  api_detail::Handle<nnp_pool, nnp_pool_free> handle_;
};

/// For a static build: `register_onednn(nnp_onednn_plugin())`, before players are made.
inline void register_onednn(const nnp_onednn* plugin) {
  api_detail::check(nnp_register_onednn(plugin));
}

/// A copy of a state, dense and row-major.
struct SavedState {
  nnp_type type = 0;
  std::vector<int64_t> shape;
  std::vector<std::byte> data;

  TensorView view() const { return {type, data.data(), data.size(), shape}; }
};

/// Runs a model for one caller at a time. The options' `struct_size` is filled in here, so that
/// `Player(model, {.threads = 4})` and `run(inputs, {.timeout_us = 500})` are enough.
class Player {
 public:
  explicit Player(const Model& model, nnp_player_options options = {})
      : tensors_(model.input_count()), pointers_(model.input_count()) {
    options.struct_size = sizeof options;
    for (size_t i = 0; i < model.state_count(); ++i) states_.push_back(&model.state(i));
    nnp_player* player = nullptr;
    api_detail::check(nnp_player_create(model.get(), &options, &player));
    handle_.reset(player);
  }

  /// Inputs are in the model's order.
  void run(std::span<const TensorView> inputs, nnp_run_options options = {}) {
    options.struct_size = sizeof options;
    api_detail::check(
        nnp_player_run(get(), to_c(inputs), api_detail::narrow(inputs.size()), &options));
  }
  void run(std::initializer_list<TensorView> inputs, const nnp_run_options& options = {}) {
    run(std::span(inputs), options);
  }

  void prepare(std::span<const TensorView> inputs) {
    api_detail::check(nnp_player_prepare(get(), to_c(inputs), api_detail::narrow(inputs.size())));
  }
  void prepare(std::initializer_list<TensorView> inputs) { prepare(std::span(inputs)); }

  /// Its data is valid until the player next runs, prepares or trims.
  TensorView output(size_t index) const {
    const nnp_tensor* tensor = nnp_player_output(get(), api_detail::narrow(index));
    return TensorView(api_detail::found(tensor, "result yet for output ", index));
  }

  void reset_states() { nnp_player_reset_states(get()); }

  std::span<const int64_t> state_shape(size_t index) const {
    const int64_t* shape = nnp_player_state_shape(get(), api_detail::narrow(index));
    return {&api_detail::found(shape, "state ", index), states_[index]->rank};
  }

  SavedState read_state(size_t index) {
    const std::span<const int64_t> shape = state_shape(index);
    SavedState saved{states_[index]->type, {shape.begin(), shape.end()}, {}};
    saved.data.resize(saved.view().elements() * nnp_type_size(saved.type));
    api_detail::check(nnp_player_read_state(get(), api_detail::narrow(index), saved.data.data(),
                                            saved.data.size()));
    return saved;
  }

  void restore_state(size_t index, const TensorView& value) {
    const nnp_tensor tensor = value.c_tensor();
    api_detail::check(nnp_player_restore_state(get(), api_detail::narrow(index), &tensor));
  }

  /// Its description is valid until the next call on the player.
  nnp_step_profile step_profile(size_t index) {
    const nnp_step_profile* profile = nnp_player_step_profile(get(), api_detail::narrow(index));
    return api_detail::found(profile, "step ", index);
  }

  const char* isa() const { return nnp_player_isa(get()); }
  uint32_t threads() const { return nnp_player_threads(get()); }
  uint64_t arena_bytes() const { return nnp_player_arena_bytes(get()); }
  uint64_t memory_bytes() const { return nnp_player_memory_bytes(get()); }
  void trim() { nnp_player_trim(get()); }

  nnp_player* get() const { return handle_.get(); }

 private:
  const nnp_tensor* const* to_c(std::span<const TensorView> inputs) {
    tensors_.resize(inputs.size());
    pointers_.resize(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      tensors_[i] = inputs[i].c_tensor();
      pointers_[i] = &tensors_[i];
    }
    return pointers_.data();
  }

  api_detail::Handle<nnp_player, nnp_player_free> handle_;
  std::vector<nnp_tensor> tensors_;
  std::vector<const nnp_tensor*> pointers_;
  std::vector<const nnp_port*> states_;
};

}  // namespace nnplay
