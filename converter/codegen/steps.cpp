// The kinds of step that have a rule.
#include "converter/base/error.h"
#include "converter/codegen/step_writer.h"

namespace nnplay::converter::codegen {

// LoadRegisters has no function of its own, since it sets variables of `run`.
// clang-format off
#define NNP_STEPS(X) \
  X(Copy) X(Map) X(Random) X(StoreRegisters) X(Reduce) X(Prefix) X(Gather) X(Scatter) \
  X(Sort) X(NonZero) X(Nms) X(External) X(PackMatrix) X(MatMul) X(Conv) X(Pool) X(IntegerLayer) \
  X(Softmax) X(Norm) X(Recurrent) X(Attention) X(Fft) X(Resample) X(Trees)
// clang-format on

#define NNP_DECLARE(Kind) \
  template <>             \
  void write_step(StepWriter&, const schema::Kind##T&);
NNP_STEPS(NNP_DECLARE)

void write_any_step(StepWriter& writer) {
  const Step& step = writer.step();
#define NNP_DISPATCH(Kind) \
  if (const auto* operation = step.operation.As##Kind()) return write_step(writer, *operation);
  NNP_STEPS(NNP_DISPATCH)
  refuse("node \"{}\": generated C has no {} step; use the player",
         step.origins.empty() ? "" : step.origins[0],
         schema::EnumNameOperation(step.operation.type));
}

}  // namespace nnplay::converter::codegen
