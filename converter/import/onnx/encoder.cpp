#include "converter/import/onnx/encoder.h"

#include <iterator>

#include <protozero/varint.hpp>

#include "converter/import/onnx/wire.h"

namespace nnplay::converter {

Encoder& Encoder::integer(uint32_t field, int64_t value) {
  varint(varint_field(field));
  varint(static_cast<uint64_t>(value));
  return *this;
}

Encoder& Encoder::real(uint32_t field, float value) {
  varint(float_field(field));
  return append(std::string_view(reinterpret_cast<const char*>(&value), sizeof value));
}

Encoder& Encoder::text(uint32_t field, std::string_view value) {
  begin_bytes(field, value.size());
  return append(value);
}

Encoder& Encoder::data(uint32_t field, const Tensor& tensor) {
  begin_bytes(field, tensor.bytes().size());
  return append(tensor);
}

Encoder& Encoder::message(uint32_t field, const Encoder& nested) {
  begin_bytes(field, nested.size_);
  return append(nested);
}

Encoder& Encoder::append(const Encoder& fields) {
  for (const Piece& piece : fields.pieces_) append(piece.head).append(piece.tail);
  return *this;
}

Encoder& Encoder::append(std::string_view bytes) {
  pieces_.back().head += bytes;
  size_ += bytes.size();
  return *this;
}

Encoder& Encoder::append(const Tensor& tensor) {
  if (tensor.bytes().empty()) return *this;
  pieces_.back().tail = tensor;
  pieces_.emplace_back();
  size_ += tensor.bytes().size();
  return *this;
}

void Encoder::write(const std::function<void(uint64_t, std::span<const std::byte>)>& sink) const {
  uint64_t position = 0;
  for (const Piece& piece : pieces_) {
    for (const auto bytes : {std::as_bytes(std::span(piece.head)), piece.tail.bytes()}) {
      if (!bytes.empty()) sink(position, bytes);
      position += bytes.size();
    }
  }
}

std::string Encoder::str() const {
  std::string text;
  write([&](uint64_t /*position*/, std::span<const std::byte> bytes) {
    text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  });
  return text;
}

void Encoder::varint(uint64_t value) {
  size_ += protozero::write_varint(std::back_inserter(pieces_.back().head), value);
}

void Encoder::begin_bytes(uint32_t field, uint64_t size) {
  varint(bytes_field(field));
  varint(size);
}

}  // namespace nnplay::converter
