// What a session says of its model, in ONNX Runtime's terms.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/session/labels.h"
#include "nnplay/converter.hpp"

namespace nnplay::session {

struct Axis {
  /// Negative if dynamic.
  int64_t extent = -1;
  std::string name;
};

struct Port {
  std::string name;
  /// 0 if the model does not say.
  nnp_type type = 0;
  /// Absent if even the rank is open.
  std::optional<std::vector<Axis>> shape;
  /// Null unless it is an output of strings or maps. The type and the shape are of its numbers.
  std::shared_ptr<const Labels> labels;
};

struct Metadata {
  std::string producer;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::string graph_description;
  int64_t version = 0;
  std::map<std::string, std::string> custom;
};

struct Description {
  std::vector<Port> inputs;
  /// Inputs that have a default value, and so may be left out.
  std::vector<Port> initializers;
  std::vector<Port> outputs;
  Metadata metadata;

  /// What a run may be fed: the inputs, and then the initializers.
  size_t feed_count() const { return inputs.size() + initializers.size(); }
  const Port& feed(size_t index) const {
    return index < inputs.size() ? inputs[index] : initializers[index - inputs.size()];
  }
};

/// As the model declares itself.
Description describe(const converter::OnnxModel& model);

/// Takes the ports and the custom metadata from a compiled model, which knows more of the shapes.
void describe_as_compiled(const Model& model, Description& description);

}  // namespace nnplay::session
