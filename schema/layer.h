// A user's layer, as both the converter and the player see it.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nnplay/layer.h"
#include "schema/element_type.h"
#include "schema/external_steps_generated.h"

namespace nnplay {

static_assert(NNP_LAYER_MAX_RANK == kMaxRank);

using Layers = std::span<const nnp_layer* const>;

inline std::string_view domain_of(const nnp_layer& layer) {
  const std::string_view domain = layer.domain != nullptr ? layer.domain : "";
  return domain == "ai.onnx" ? "" : domain;
}

inline bool is_named(const nnp_layer& layer, std::string_view domain, std::string_view name) {
  return domain_of(layer) == domain && layer.name == name;
}

/// Null if there is none.
inline const nnp_layer* find_layer(Layers layers, std::string_view domain, std::string_view name,
                                   uint32_t version) {
  const auto found = std::ranges::find_if(layers, [&](const nnp_layer* layer) {
    return is_named(*layer, domain, name) && layer->version == version;
  });
  return found == layers.end() ? nullptr : *found;
}

/// "com.example.Snake version 1"
inline std::string layer_title(std::string_view domain, std::string_view name, uint32_t version) {
  std::string title(domain);
  return title.append(domain.empty() ? "" : ".").append(name) + " version " +
         std::to_string(version);
}

inline std::string layer_title(const nnp_layer& layer) {
  return layer_title(domain_of(layer), layer.name, layer.version);
}

/// Why these layers cannot be used, or nothing if they can.
inline std::string validate_layers(Layers layers) {
  for (size_t i = 0; i < layers.size(); ++i) {
    const nnp_layer* layer = layers[i];
    if (layer == nullptr || layer->struct_size < sizeof *layer || layer->name == nullptr) {
      return "each layer needs a name, and its struct_size set to sizeof(nnp_layer)";
    }
    const auto* bytes = reinterpret_cast<const char*>(layer);
    const char* fault = nullptr;
    if (std::any_of(bytes + sizeof *layer, bytes + layer->struct_size, [](char x) { return x; })) {
      fault = " sets a field that this nnplay does not have; use a newer one";
    } else if (layer->rule == nullptr || layer->kernel == nullptr) {
      fault = " needs both a rule and a kernel";
    } else if (uint64_t{layer->required_inputs} + layer->optional_inputs > NNP_LAYER_MAX_OPERANDS) {
      fault = " may have at most 256 inputs";
    } else if (find_layer(layers.first(i + 1), domain_of(*layer), layer->name, layer->version) !=
               layer) {
      fault = " is given twice, by different plug-ins or structs; leave one out";
    }
    if (fault != nullptr) return "the layer " + layer_title(*layer) + fault;
  }
  return {};
}

/// None for a number that is not a type.
inline ElementType type_from_layer(nnp_type type) {
  const auto element = static_cast<ElementType>(type >= 0 && type <= UINT8_MAX ? type : 0);
  return size_of(element) > 0 ? element : ElementType::None;
}

/// A step's attributes as a layer gets them. They point into the table, which must be valid.
class LayerAttributes {
 public:
  explicit LayerAttributes(const schema::External& operation)
      : entries_(size(operation.attributes())) {
    for (uint32_t i = 0; i < entries_.size(); ++i) {
      entries_[i].describe(*operation.attributes()->Get(i));
      list_.push_back(&entries_[i].attribute);
    }
    list_.push_back(nullptr);
  }
  LayerAttributes(const LayerAttributes&) = delete;
  LayerAttributes& operator=(const LayerAttributes&) = delete;

  nnp_attributes list() const { return list_.data(); }

 private:
  template <class T>
  static uint32_t size(const flatbuffers::Vector<T>* vector) {
    return vector != nullptr ? vector->size() : 0;
  }

  template <class T>
  static const T* data(const flatbuffers::Vector<T>* vector) {
    return size(vector) > 0 ? vector->data() : nullptr;
  }

  struct Entry {
    nnp_attribute attribute{};
    nnp_tensor tensor{};
    std::vector<const char*> strings;
    std::vector<uint64_t> string_sizes;

    void describe(const schema::LayerAttribute& table) {
      for (uint32_t i = 0; i < size(table.texts()); ++i) {
        strings.push_back(table.texts()->Get(i)->c_str());
        string_sizes.push_back(table.texts()->Get(i)->size());
      }
      if (const schema::LayerTensor* stored = table.tensor()) {
        tensor = {.struct_size = sizeof tensor,
                  .type = static_cast<nnp_type>(stored->type()),
                  .data = data(stored->words()),
                  .byte_size = static_cast<uint64_t>(size_of(stored->type())),
                  .rank = size(stored->shape()),
                  .shape = data(stored->shape())};
        for (uint32_t axis = 0; axis < tensor.rank; ++axis) tensor.byte_size *= tensor.shape[axis];
      }
      attribute = {.struct_size = sizeof attribute,
                   .int_count = size(table.integers()),
                   .float_count = size(table.reals()),
                   .string_count = size(table.texts()),
                   .name = table.name()->c_str(),
                   .ints = data(table.integers()),
                   .floats = data(table.reals()),
                   .strings = strings.data(),
                   .string_sizes = string_sizes.data(),
                   .tensor = table.tensor() != nullptr ? &tensor : nullptr};
    }
  };

  std::vector<Entry> entries_;
  std::vector<const nnp_attribute*> list_;
};

}  // namespace nnplay
