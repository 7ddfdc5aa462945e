// The steps between registers and tensors: a shape used as data, and data used as a shape.
#include <vector>

#include "src/steps/contract.h"

namespace nnplay::player {
namespace {

Tensor require_int64_vector(const Tensor& tensor) {
  require(tensor.type == ElementType::I64 && tensor.rank == 1,
          "registers are stored to, and loaded from, a vector of int64");
  return tensor;
}

class StoreRegistersStep final : public Step {
 public:
  void bind(Binder& binder) override {
    y_ = require_int64_vector(binder.write(operands::kY));
    values_.clear();
    for (int i = 0; i < y_.extent[0]; ++i)
      values_.push_back(binder.argument(operands::Argument{i}));
  }

  void run(const Frame& frame) override {
    auto* y = frame.at<int64_t>(y_.address);
    for (int64_t i = 0; i < y_.extent[0]; ++i) y[i * y_.stride[0]] = values_[i];
  }

 private:
  Tensor y_;
  /// Grows on the first binding only, as the count of arguments is fixed.
  std::vector<int64_t> values_;
};

class LoadRegistersStep final : public Step {
 public:
  [[gnu::cold]] explicit LoadRegistersStep(const schema::LoadRegisters& operation)
      : registers_(*operation.registers()) {}

  void bind(Binder& binder) override {
    x_ = require_int64_vector(binder.read(operands::kX));
    require(x_.extent[0] == registers_.size(), "load_registers needs one value for each register");
  }

  void run(const Frame& frame) override {
    const auto* x = frame.at<const int64_t>(x_.address);
    for (uint32_t i = 0; i < registers_.size(); ++i) {
      frame.registers[registers_[i]] = x[i * x_.stride[0]];
    }
  }

 private:
  const flatbuffers::Vector<uint32_t>& registers_;
  Tensor x_;
};

}  // namespace

template <>
Contract<schema::StoreRegisters> contract() {
  return {construct<StoreRegistersStep>, no_enums, bounded_by_memory};
}

template <>
Contract<schema::LoadRegisters> contract() {
  return {construct<LoadRegistersStep>, no_enums, bounded_by_memory};
}

}  // namespace nnplay::player
