#include "src/steps/steps.h"

namespace nnplay::player {
namespace {

template <class Operation>
constexpr StepKind kind(const char* name) {
  return {schema::OperationTraits<Operation>::enum_value, name,
          [](const void* table) { return make_step(*static_cast<const Operation*>(table)); }};
}

constexpr StepKind kStepKinds[] = {
    kind<schema::Copy>("copy"),
    kind<schema::Map>("map"),
    kind<schema::Reduce>("reduce"),
    kind<schema::Prefix>("prefix"),
    kind<schema::Gather>("gather"),
    kind<schema::Scatter>("scatter"),
    kind<schema::Softmax>("softmax"),
    kind<schema::Norm>("norm"),
    kind<schema::StoreRegisters>("store_registers"),
    kind<schema::LoadRegisters>("load_registers"),
    kind<schema::PackMatrix>("pack"),
    kind<schema::MatMul>("matmul"),
    kind<schema::Conv>("conv"),
    kind<schema::Pool>("pool"),
    kind<schema::Sort>("sort"),
    kind<schema::NonZero>("compact"),
    kind<schema::Nms>("nms"),
    kind<schema::Fft>("fft"),
    kind<schema::Resample>("resample"),
    kind<schema::Recurrent>("recurrent"),
    kind<schema::Attention>("attention"),
    kind<schema::ConvBlock>("conv_block"),
    kind<schema::Random>("random"),
    kind<schema::IntegerLayer>("integer"),
    {schema::Operation::External, "external", nullptr},
    {schema::Operation::Chain, "chain", nullptr},
};
static_assert(std::size(kStepKinds) == static_cast<size_t>(schema::Operation::MAX),
              "every operation needs a row");

}  // namespace

const StepKind* find_step_kind(schema::Operation operation) {
  for (const StepKind& candidate : kStepKinds) {
    if (candidate.operation == operation) return &candidate;
  }
  return nullptr;
}

}  // namespace nnplay::player
