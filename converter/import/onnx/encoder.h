// A protobuf message that is being written. Tensors are not copied into it, so a model of any size
// goes from where its weights lie straight to the file.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "converter/ir/graph/tensor.h"

namespace nnplay::converter {

class Encoder {
 public:
  /// Each adds the field of this number.
  Encoder& integer(uint32_t field, int64_t value);
  Encoder& real(uint32_t field, float value);
  Encoder& text(uint32_t field, std::string_view value);
  Encoder& data(uint32_t field, const Tensor& tensor);
  Encoder& message(uint32_t field, const Encoder& nested);

  /// Adds bytes as they are: fields that are encoded already, or a tensor's data.
  Encoder& append(std::string_view bytes);
  Encoder& append(const Tensor& tensor);
  Encoder& append(const Encoder& fields);

  uint64_t size() const { return size_; }
  void write(const std::function<void(uint64_t position, std::span<const std::byte>)>& sink) const;
  std::string str() const;

 private:
  struct Piece {
    std::string head;
    /// Follows the head.
    Tensor tail;
  };

  void varint(uint64_t value);
  void begin_bytes(uint32_t field, uint64_t size);

  std::vector<Piece> pieces_ = std::vector<Piece>(1);
  uint64_t size_ = 0;
};

}  // namespace nnplay::converter
