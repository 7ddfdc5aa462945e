// Reading the program of a finished file, for the tools that explain one.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "schema/nnplay_generated.h"

namespace nnplay::converter {

/// A FlatBuffer's vector, which is null if it is absent.
template <class T>
auto listed(const flatbuffers::Vector<T>* vector) {
  std::vector<typename flatbuffers::Vector<T>::return_type> items;
  for (uint32_t i = 0; vector != nullptr && i < vector->size(); ++i) {
    items.push_back(vector->Get(i));
  }
  return items;
}

inline std::vector<int64_t> initial_registers(const schema::Program& program) {
  std::vector<int64_t> values(program.registers()->size());
  // As bytes, since nothing has checked their alignment.
  std::copy_n(program.registers()->Data(), values.size() * sizeof(int64_t),
              reinterpret_cast<uint8_t*>(values.data()));
  return values;
}

}  // namespace nnplay::converter
