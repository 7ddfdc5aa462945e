// Reading a FlatBuffer's optional vectors and strings, which are null when absent.
#pragma once

#include <flatbuffers/flatbuffers.h>

namespace nnplay {

template <class T>
const flatbuffers::Vector<T>& items(const flatbuffers::Vector<T>* vector) {
  // A vector is its length followed by its items.
  alignas(8) static constexpr unsigned char kEmpty[8] = {};
  return vector != nullptr ? *vector : *reinterpret_cast<const flatbuffers::Vector<T>*>(kEmpty);
}

inline const char* text(const flatbuffers::String* string) {
  return string != nullptr ? string->c_str() : "";
}

}  // namespace nnplay
