// Makes up the inputs that the user did not give, the same every time.
#include "cli/model/seeded_inputs.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <random>
#include <set>

#include "cli/console/text.h"
#include "converter/user_input/elements.h"

namespace nnplay::cli {
namespace {

using Dims = std::map<std::string, int64_t>;

/// The bits of one element. Floats lie between -1 and 1.
uint64_t make_element(nnp_type type, uint32_t random) {
  const double real = static_cast<int32_t>(random) * 0x1p-31;
  switch (type) {
    case NNP_FLOAT64: return std::bit_cast<uint64_t>(real);
    case NNP_FLOAT32: return std::bit_cast<uint32_t>(static_cast<float>(real));
    case NNP_BFLOAT16: return std::bit_cast<uint32_t>(static_cast<float>(real)) >> 16;
    case NNP_FLOAT16: return (random & 0x87ff) | 0x3000;  // Magnitudes from 1/8 to 1/2.
    case NNP_UINT8:
    case NNP_INT8: return random;
    default: return 1;
  }
}

Array make_array(nnp_type type, const std::vector<int64_t>& shape, uint32_t seed) {
  Array array{type, shape, std::vector<std::byte>(dense_bytes(type, shape))};
  std::mt19937 random(seed);
  const size_t size = nnp_type_size(type);
  for (size_t offset = 0; offset < array.data.size(); offset += size) {
    const uint64_t bits = make_element(type, random());
    std::memcpy(&array.data[offset], &bits, size);
  }
  return array;
}

void check_dims_exist(const Model& model, const Dims& dims) {
  std::set<std::string> names;
  const auto add_names = [&](const nnp_port& port) {
    for (const char* name : std::span(port.axis_names, port.rank)) {
      if (*name) names.insert(quote(name));
    }
  };
  for (size_t i = 0; i < model.input_count(); ++i) add_names(model.input(i));
  for (size_t i = 0; i < model.state_count(); ++i) add_names(model.state(i));
  for (const auto& [name, size] : dims) {
    if (names.contains(quote(name))) continue;
    throw std::runtime_error(
        fmt::format("--dim: the model has no dimension {}; it has {}", quote(name),
                    names.empty() ? "none" : join({names.begin(), names.end()}, ", ")));
  }
}

/// Adds the sizes of the port's named dynamic axes, unless they are known already.
void learn_dims(const nnp_port& port, const std::vector<int64_t>& shape, Dims& dims) {
  for (uint32_t axis = 0; axis < port.rank; ++axis) {
    if (port.shape[axis] < 0 && *port.axis_names[axis])
      dims.emplace(port.axis_names[axis], shape[axis]);
  }
}

std::vector<int64_t> shape_from_dims(const nnp_port& port, const Dims& dims) {
  std::vector<int64_t> shape(port.typical_shape, port.typical_shape + port.rank);
  for (uint32_t axis = 0; axis < port.rank; ++axis) {
    if (const auto dim = dims.find(port.axis_names[axis]); dim != dims.end())
      shape[axis] = dim->second;
  }
  return shape;
}

}  // namespace

std::vector<std::vector<int64_t>> seeded_shapes(const Model& model, const InputSizes& sizes,
                                                const Inputs& given) {
  std::vector<std::optional<std::vector<int64_t>>> known(model.input_count());
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i]) known[i] = given[i]->shape;
  }
  check_dims_exist(model, sizes.dims);
  for (const auto& [name, shape] : sizes.shapes) {
    const size_t index = model.input_index(name);
    check_shape(model.input(index), shape, "--shape");
    if (known[index] && *known[index] != shape) {
      throw std::runtime_error(fmt::format("input {}: --shape asks for {}, but its file gives {}",
                                           quote(name), format_shape(shape),
                                           format_shape(*known[index])));
    }
    known[index] = shape;
  }

  Dims dims = sizes.dims;
  for (size_t i = 0; i < known.size(); ++i) {
    if (known[i]) learn_dims(model.input(i), *known[i], dims);
  }
  std::vector<std::vector<int64_t>> shapes;
  for (size_t i = 0; i < known.size(); ++i) {
    shapes.push_back(known[i].value_or(shape_from_dims(model.input(i), dims)));
    if (!known[i]) check_shape(model.input(i), shapes[i], "the named dimensions");
  }
  return shapes;
}

void seed_missing_inputs(const Model& model, const InputSizes& sizes, uint64_t memory_limit,
                         Inputs& inputs) {
  const std::vector<std::vector<int64_t>> shapes = seeded_shapes(model, sizes, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) continue;
    const nnp_port& port = model.input(i);
    const uint64_t bytes = dense_bytes(port.type, shapes[i]);
    const auto too_large = [&](std::string_view reason) {
      return std::runtime_error(fmt::format(
          "input {}: as {} it takes {} bytes, {}; give smaller sizes with --shape or --dim",
          quote(port.name), format_shape(shapes[i]), bytes, reason));
    };
    if (memory_limit > 0 && bytes > memory_limit) throw too_large("which is past --memory-limit");
    try {
      inputs[i] = make_array(port.type, shapes[i], i);
    } catch (const std::bad_alloc&) {
      throw too_large("which is more memory than the process may have");
    }
  }
}

}  // namespace nnplay::cli
