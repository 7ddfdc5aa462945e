#include "src/steps/kinds.h"

namespace nnplay::player {
namespace {

template <class Operation>
constexpr StepKind kind(const char* name) {
  constexpr schema::Operation kOperation = schema::OperationTraits<Operation>::enum_value;
  if (!is_built(kOperation)) return {kOperation, name};
  return {kOperation, name,
          [](const void* table) {
            return contract<Operation>().make(*static_cast<const Operation*>(table));
          },
          [](const void* table, const Vocabulary& vocabulary) {
            contract<Operation>().check_enums(*static_cast<const Operation*>(table), vocabulary);
          },
          [](const Binder& binder, Budget& budget) {
            contract<Operation>().check_broadcasts(binder, budget);
          }};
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
    // A user's layer is made by run/external.h, which has the model's layers.
    {schema::Operation::External, "external", nullptr, [](const void*, const Vocabulary&) {},
     bounded_by_memory},
    kind<schema::Chain>("chain"),
    kind<schema::Trees>("trees"),
};

constexpr bool follows_the_schema() {
  int count = 0;
  for (const StepKind& row : kStepKinds) {
    if (static_cast<int>(row.operation) != ++count) return false;
  }
  return count == static_cast<int>(schema::Operation::MAX);
}
static_assert(follows_the_schema(), "every operation needs a row, in the order of the schema");

}  // namespace

const StepKind& kind_of(const schema::Step& step) {
  return kStepKinds[static_cast<int>(step.operation_type()) - 1];
}

}  // namespace nnplay::player
