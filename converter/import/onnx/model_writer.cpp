// The numbers are the fields' in onnx.proto.
#include "converter/import/onnx/model_writer.h"

#include <algorithm>
#include <limits>
#include <set>

#include "converter/base/atomic_file.h"
#include "converter/base/error.h"
#include "converter/import/onnx/graph_writer.h"
#include "converter/import/onnx/upgrade_opset.h"
#include "converter/import/onnx/wire.h"

namespace nnplay::converter {
namespace {

/// What protobuf can parse.
constexpr uint64_t kLargestMessage = std::numeric_limits<int32_t>::max();

/// What the nodes ask of the file that holds them.
struct FileNeeds {
  std::map<std::string, std::set<int64_t>> versions;
  /// The first in which an initializer need not be an input.
  int64_t ir_version = 4;

  void visit(const Graph& graph) {
    for (const Node* node : graph.nested_nodes()) {
      const auto* op = node->as<OnnxOp>();
      if (op == nullptr) continue;
      // Exporters forget to import a domain of their own.
      versions[op->domain].insert(std::max<int64_t>(op->opset, 1));
      if (op->reads_4_bits || !op->overload.empty()) ir_version = 10;
    }
  }
};

int64_t ir_version_for(int64_t opset) {
  // The first opset of each IR version from 5 on.
  constexpr int64_t kFirstOpsets[] = {10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
  return 4 + (std::ranges::upper_bound(kFirstOpsets, opset) - std::begin(kFirstOpsets));
}

void encode_opsets(Encoder& message, uint32_t field, const Opsets& opsets) {
  for (const auto& [domain, version] : opsets) {
    message.message(field, Encoder().text(1, domain).integer(2, version));
  }
}

/// As it was defined, unless its nodes are of an earlier opset than the model's.
Encoder encode_function(const Function& function, const Opsets& opsets) {
  Encoder message;
  const auto own = function.opsets.find("");
  if (own == function.opsets.end() || own->second == opsets.at("")) {
    return message.append(function.definition);
  }
  std::vector<Declaration> outputs;
  for (Message fields = message_of(function.definition); fields.next();) {
    const uint32_t field = fields.tag();
    if (fields.wire_type() != protozero::pbf_wire_type::length_delimited || field == 7 ||
        field == 9) {
      fields.skip();
      continue;
    }
    const std::string_view bytes = get_bytes(fields);
    message.text(field, bytes);
    if (field == 5) outputs.push_back({.name = std::string(bytes)});
  }
  encode_opsets(message, 9, opsets);
  return message.append(
      encode_function_nodes(*upgrade_opset(*function.body, opsets.at(""), {}), outputs));
}

Encoder encode_model(const OnnxModel& model, const KnownTypes& types, ExternalData* external) {
  FileNeeds needs;
  needs.visit(*model.graph);
  Opsets opsets = model.opsets;
  for (const auto& [key, function] : model.functions.all()) {
    needs.visit(*function.body);
    needs.ir_version = std::max<int64_t>(needs.ir_version, key[2].empty() ? 8 : 10);
    opsets.emplace(key[0], 1);
  }
  for (const auto& [domain, versions] : needs.versions) {
    if (!domain.empty() && versions.size() > 1) {
      refuse("the nodes of domain \"{}\" have the versions {} and {}, and ONNX allows only one",
             domain, *versions.begin(), *versions.rbegin());
    }
    opsets[domain] = *versions.rbegin();
  }
  const int64_t opset = opsets[""];
  std::shared_ptr<Graph> graph = model.graph;
  if (needs.versions[""].size() > 1) graph = upgrade_opset(*graph, opset, types());

  Encoder message;
  message.integer(1, std::max({model.ir_version, needs.ir_version, ir_version_for(opset)}));
  message.append(model.description).message(7, encode_graph(model, *graph, external));
  encode_opsets(message, 8, opsets);
  encode_entries(message, 14, model.metadata);
  for (const auto& [key, function] : model.functions.all()) {
    message.message(25, encode_function(function, opsets));
  }
  return message;
}

}  // namespace

void write_onnx(const OnnxModel& model, const KnownTypes& types, const std::string& path,
                bool external_data) {
  Encoder message;
  if (!external_data) message = encode_model(model, types, nullptr);
  ExternalData external{path.substr(path.rfind('/') + 1) + ".data"};
  if (external_data || message.size() > kLargestMessage) {
    message = encode_model(model, types, &external);
  }
  AtomicFile file(path);
  message.write(std::bind_front(&AtomicFile::write, &file));
  if (external.contents.size() > 0) {
    AtomicFile data(path + ".data");
    external.contents.write(std::bind_front(&AtomicFile::write, &data));
    data.commit();
  }
  file.commit();
}

std::vector<std::byte> onnx_bytes(const OnnxModel& model, const KnownTypes& types) {
  const Encoder message = encode_model(model, types, nullptr);
  if (message.size() > kLargestMessage) {
    refuse("the model has {} bytes, and ONNX holds 2 GB in one piece; save it to a file",
           message.size());
  }
  std::vector<std::byte> bytes(message.size());
  message.write([&](uint64_t position, std::span<const std::byte> piece) {
    std::copy_n(piece.data(), piece.size(), bytes.data() + position);
  });
  return bytes;
}

}  // namespace nnplay::converter
