// Reads TensorProto: raw, typed, external and sparse data.
#include <charconv>

#include "converter/base/budget.h"
#include "converter/base/error.h"
#include "converter/base/invalid_model.h"
#include "converter/import/onnx/external_path.h"
#include "converter/import/onnx/model.h"
#include "converter/import/onnx/wire.h"

namespace nnplay::converter {
namespace {

struct TensorFields {
  std::string name;
  std::vector<int64_t> shape;
  int64_t type = 0;
  /// Raw data and packed floats or doubles are the same bytes.
  std::vector<std::string_view> pieces;
  std::string loose_floats;
  std::vector<int64_t> integers;
  std::vector<std::string> strings;
  std::map<std::string, std::string> external;
  bool is_external = false;
};

template <class T>
void append_raw(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

TensorFields read_fields(Message message) {
  TensorFields fields;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint_field(1):
      case bytes_field(1): append_integers(message, fields.shape); break;
      case varint_field(2): fields.type = message.get_int32(); break;
      case bytes_field(4):
      case bytes_field(9):
      case bytes_field(10): fields.pieces.push_back(get_bytes(message)); break;
      case float_field(4): append_raw(fields.loose_floats, message.get_fixed32()); break;
      case double_field(10): append_raw(fields.loose_floats, message.get_fixed64()); break;
      case varint_field(5):
      case bytes_field(5):
      case varint_field(7):
      case bytes_field(7):
      case varint_field(11):
      case bytes_field(11): append_integers(message, fields.integers); break;
      case bytes_field(6): fields.strings.push_back(message.get_string()); break;
      case bytes_field(8): fields.name = message.get_string(); break;
      case bytes_field(13): fields.external.insert(read_entry(message.get_message())); break;
      case varint_field(14): fields.is_external = message.get_enum() == 1; break;
      default: message.skip();
    }
  }
  return fields;
}

Tensor tensor_in(std::string_view bytes, ElementType type, const std::vector<int64_t>& shape,
                 std::shared_ptr<const void> owner) {
  const int64_t expected = checked_count(shape) * size_of(type);
  if (std::ssize(bytes) != expected) {
    invalid("it has {} bytes of data, but {}{} needs {}", bytes.size(), name_of(type),
            to_string(shape_of(shape)), expected);
  }
  return {type, shape, reinterpret_cast<const std::byte*>(bytes.data()), std::move(owner)};
}

/// From the fields that hold the values one by one. A 16-bit float comes as its bits.
Tensor assemble(const TensorFields& fields, ElementType type) {
  auto bytes = std::make_shared<std::string>(fields.loose_floats);
  for (const std::string_view piece : fields.pieces) *bytes += piece;
  for (int64_t value : fields.integers) {
    if (type == ElementType::Bool) value = value != 0 ? 1 : 0;
    bytes->append(reinterpret_cast<const char*>(&value), size_of(type));
  }
  return tensor_in(*bytes, type, fields.shape, bytes);
}

constexpr int64_t kString = 8;
constexpr int64_t kUint4 = 21;
constexpr int64_t kInt4 = 22;

/// Each byte holds two numbers, the first in its low half.
Tensor widened(const Tensor& packed, bool is_signed, const std::vector<int64_t>& shape) {
  const int64_t count = checked_count(shape);
  const std::shared_ptr<std::byte[]> bytes = allocate_bytes(count);
  const int sign = is_signed ? 8 : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int half = (packed.at<uint8_t>(i / 2) >> (i % 2 * 4)) & 15;
    bytes[i] = static_cast<std::byte>((half ^ sign) - sign);
  }
  return {is_signed ? ElementType::I8 : ElementType::U8, shape, bytes.get(), bytes};
}

uint64_t parse_size(const std::string& text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    invalid("\"{}\" is not an offset or a length", text);
  }
  return value;
}

}  // namespace

int64_t onnx_type_named(std::string_view name) {
  // Those that existed while Cast took a name, from number 1 on.
  constexpr std::string_view kNames[] = {"FLOAT",  "UINT8",  "INT8",   "UINT16", "INT16",
                                         "INT32",  "INT64",  "STRING", "BOOL",   "FLOAT16",
                                         "DOUBLE", "UINT32", "UINT64"};
  const auto* const found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) invalid("there is no type \"{}\"", name);
  return 1 + (found - kNames);
}

ElementType element_type_of(int64_t onnx_type) {
  const auto type = static_cast<ElementType>(onnx_type);
  if (onnx_type == static_cast<int64_t>(type) && size_of(type) != 0) return type;
  static const std::map<int64_t, const char*> kNames = {
      {kString, "string"},    {14, "complex64"},  {15, "complex128"},     {17, "float8e4m3fn"},
      {18, "float8e4m3fnuz"}, {19, "float8e5m2"}, {20, "float8e5m2fnuz"}, {kUint4, "uint4"},
      {kInt4, "int4"},        {23, "float4e2m1"}, {24, "float8e8m0"},     {25, "uint2"},
      {26, "int2"},           {27, "float6e2m3"}, {28, "float6e3m2"}};
  const auto name = kNames.find(onnx_type);
  if (name == kNames.end()) invalid("there is no element type number {}", onnx_type);
  refuse(
      "tensors of type {} are not supported; export the model with booleans, integers of 8 to 64 "
      "bits and floats of 16 to 64",
      name->second);
}

std::pair<std::string, std::string> read_entry(Message message) {
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes_field(1): entry.first = message.get_string(); break;
      case bytes_field(2): entry.second = message.get_string(); break;
      default: message.skip();
    }
  }
  return entry;
}

std::optional<std::pair<std::string, std::vector<std::string>>> read_strings(Message message) {
  // Finding the type skips over the data, which may be large.
  Message type = message;
  if (!type.next(2, protozero::pbf_wire_type::varint) || type.get_int32() != kString) return {};
  TensorFields fields = read_fields(message);
  if (fields.shape != std::vector<int64_t>{std::ssize(fields.strings)}) return {};
  return {{fields.name, std::move(fields.strings)}};
}

TensorReader::TensorReader(const OnnxSource& source) {
  if (source.bytes()) {
    file_ = std::make_shared<MappedFile>(*source.bytes());
  } else {
    paths_ = {source.name()};
    file_ = std::make_shared<MappedFile>(source.name());
  }
}

NamedTensor TensorReader::read(Message message, bool may_widen) {
  TensorFields fields = read_fields(message);
  const auto data_as = [&](ElementType type) {
    if (fields.is_external) return read_external(fields.external, type, fields.shape);
    const bool in_one_piece =
        fields.pieces.size() == 1 && fields.integers.empty() && fields.loose_floats.empty();
    return in_one_piece ? tensor_in(fields.pieces[0], type, fields.shape, file_)
                        : assemble(fields, type);
  };
  try {
    if (!may_widen || (fields.type != kInt4 && fields.type != kUint4)) {
      return {fields.name, data_as(element_type_of(fields.type))};
    }
    const std::vector<int64_t> shape = fields.shape;
    fields.shape = {(checked_count(shape) + 1) / 2};
    return {fields.name, widened(data_as(ElementType::U8), fields.type == kInt4, shape), true};
  } catch (const ConvertError& error) {
    refuse("tensor \"{}\": {}", fields.name, error.what());
  }
}

Tensor TensorReader::read_external(const std::map<std::string, std::string>& entries,
                                   ElementType type, const std::vector<int64_t>& shape) {
  if (!entries.contains("location")) invalid("its data is external, but it does not say where");
  const std::string& location = entries.at("location");
  if (paths_.empty()) {
    refuse("its data is in the file \"{}\"; give the model's path instead of its bytes", location);
  }
  std::shared_ptr<const MappedFile>& file = external_files_[location];
  if (file == nullptr) {
    file = std::make_shared<MappedFile>(paths_.emplace_back(external_path(paths_[0], location)));
  }

  const uint64_t needed = checked_count(shape) * size_of(type);
  const uint64_t offset = entries.contains("offset") ? parse_size(entries.at("offset")) : 0;
  const uint64_t length = entries.contains("length") ? parse_size(entries.at("length")) : 0;
  const uint64_t size = length == 0 ? needed : length;
  if (offset > file->bytes().size() || size > file->bytes().size() - offset) {
    refuse("\"{}\" is cut off: it has {} bytes, and {} are needed at offset {}; copy it again",
           location, file->bytes().size(), size, offset);
  }
  return tensor_in(file->bytes().substr(offset, size), type, shape, file);
}

NamedTensor TensorReader::read_sparse(Message message) {
  NamedTensor values;
  Tensor indices;
  std::vector<int64_t> shape;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes_field(1): values = read(message.get_message()); break;
      case bytes_field(2): indices = read(message.get_message()).tensor; break;
      case varint_field(3):
      case bytes_field(3): append_integers(message, shape); break;
      default: message.skip();
    }
  }
  // An index is one position in the flat tensor, or one for each axis.
  const int64_t count = checked_count(shape);
  const std::vector<int64_t> extents = indices.shape().size() == 2 ? shape : std::vector{count};
  const int64_t size = size_of(values.tensor.type());
  if (size == 0 || indices.count() != checked_count({values.tensor.count(), std::ssize(extents)})) {
    invalid("the indices of sparse tensor \"{}\" do not match its values", values.name);
  }
  if (count * size > current_limits().max_constant_bytes - dense_bytes_) {
    refuse(
        "with \"{}\", the sparse tensors take more than the limit of {} bytes once they are dense; "
        "raise it with --max-constant-bytes",
        values.name, current_limits().max_constant_bytes);
  }
  dense_bytes_ += count * size;
  const auto dense = std::make_shared<std::vector<std::byte>>(count * size);
  for (int64_t i = 0, next = 0; i < values.tensor.count(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      const int64_t index = indices.integer(next++);
      if (index < 0 || index >= extent)
        invalid("sparse tensor \"{}\" has a bad index", values.name);
      position = position * extent + index;
    }
    std::memcpy(dense->data() + position * size, values.tensor.bytes().data() + i * size, size);
  }
  return {values.name, {values.tensor.type(), shape, dense->data(), dense}};
}

Tensor read_tensor_file(const std::string& path) {
  TensorReader reader(path);
  try {
    return reader.read(message_of(reader.file()->bytes())).tensor;
  } catch (const protozero::exception&) {
    refuse("\"{}\" is cut off, or is not an ONNX tensor", path);
  } catch (const ConvertError& error) {
    refuse("\"{}\" is not an ONNX tensor that nnplay can read: {}", path, error.what());
  }
}

}  // namespace nnplay::converter
