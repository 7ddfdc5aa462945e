// What the readers of ONNX's protobuf messages share.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <protozero/pbf_reader.hpp>

#include "converter/base/mapped_file.h"
#include "converter/ir/graph/tensor.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

using Message = protozero::pbf_reader;

/// Case labels for `tag_and_type()`. A field with the wrong wire type matches none, and is skipped.
constexpr uint32_t varint_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}
constexpr uint32_t bytes_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}
constexpr uint32_t float_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed32);
}
constexpr uint32_t double_field(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed64);
}

inline Message message_of(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

inline std::string_view get_bytes(Message& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

/// Appends the current field, which may be packed or not.
inline void append_integers(Message& message, std::vector<int64_t>& list) {
  if (message.wire_type() == protozero::pbf_wire_type::varint) {
    list.push_back(message.get_int64());
    return;
  }
  for (const int64_t value : message.get_packed_int64()) list.push_back(value);
}

/// A StringStringEntryProto.
std::pair<std::string, std::string> read_entry(Message message);

/// The name and the elements of a TensorProto, if it is a vector of strings.
std::optional<std::pair<std::string, std::vector<std::string>>> read_strings(Message message);

struct NamedTensor {
  std::string name;
  Tensor tensor;
  /// Whether it was int4 or uint4.
  bool is_widened = false;
};

/// Reads the tensors of one file, and maps the files that their external data is in.
class TensorReader {
 public:
  explicit TensorReader(const OnnxSource& source);

  const std::shared_ptr<const MappedFile>& file() const { return file_; }
  /// Of the files that have been mapped.
  const std::vector<std::string>& paths() const { return paths_; }
  /// A tensor of 4 bits is refused, unless it may be widened to 8.
  NamedTensor read(Message message, bool may_widen = false);
  /// A SparseTensorProto, made dense.
  NamedTensor read_sparse(Message message);

 private:
  Tensor read_external(const std::map<std::string, std::string>& entries, ElementType type,
                       const std::vector<int64_t>& shape);

  /// The model's own comes first. Empty for bytes in memory.
  std::vector<std::string> paths_;
  /// Of the sparse tensors so far, once dense.
  int64_t dense_bytes_ = 0;
  std::shared_ptr<const MappedFile> file_;
  std::map<std::string, std::shared_ptr<const MappedFile>> external_files_;
};

}  // namespace nnplay::converter
