// Users' layers: what a file, which is not trusted, must be for a kernel to be called.
#include <algorithm>

#include "nnplay/layer.h"
#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

/// float32 [n] to [2 * n], each element twice. It counts its calls in its user data.
nnp_layer repeating_layer(int* calls) {
  return {.struct_size = sizeof(nnp_layer),
          .version = 1,
          .domain = "test",
          .name = "Repeat",
          .required_inputs = 1,
          .rule = [](nnp_rule* rule) -> const char* {
            const nnp_rule_input& x = *rule->inputs[0];
            if (x.type != NNP_FLOAT32 || x.rank != 1) return "x must be a float32 vector";
            const nnp_dim extent = rule->dim(rule, NNP_DIM_MUL, x.shape[0], 2);
            rule->add_output(rule, NNP_FLOAT32, 1, &extent);
            rule->need_scratch(rule, 16);
            return nullptr;
          },
          .kernel = [](const nnp_call* call) -> const char* {
            ++*static_cast<int*>(call->user_data);
            const auto* x = static_cast<const float*>(call->inputs[0]->data);
            auto* y = static_cast<float*>(call->outputs[0]->data);
            for (int64_t i = 0; i < call->inputs[0]->count; ++i) std::fill_n(y + 2 * i, 2, x[i]);
            return nullptr;
          },
          .user_data = calls};
}

class ExternalStepTest : public testing::Test {
 protected:
  ExternalStepTest() {
    p.add_input("x", ElementType::F32, {{2, 2}});
    p.segment().arena_size = p.number(256);
    schema::ExternalT operation;
    operation.domain = "test";
    operation.name = "Repeat";
    operation.version = 1;
    step =
        &p.add_step(std::move(operation), {floats(Memory::Input, 2)}, {floats(Memory::Arena, 4)});
    step->arguments = {p.number(16)};
    p.add_output("y", step->writes[0], {4});
  }

  schema::Operand floats(Memory memory, int64_t count, int64_t offset = 0) {
    return p.operand(memory, ElementType::F32, {p.number(count)}, p.number(offset));
  }

  schema::LayerTensorT& add_tensor_attribute() {
    auto& attribute = *step->operation.AsExternal()->attributes.emplace_back(
        std::make_unique<schema::LayerAttributeT>());
    attribute.name = "table";
    attribute.tensor = std::make_unique<schema::LayerTensorT>();
    attribute.tensor->type = ElementType::F32;
    return *attribute.tensor;
  }

  std::vector<float> play(uint32_t flags = 0) {
    Player player(Model(p.file(), flags, layers));
    player.run({TensorView(std::vector<float>{3, 5}, {2})});
    return output_of<float>(player);
  }

  void expect_refusal(nnp_code code, const std::string& text, uint32_t flags = 0) {
    EXPECT_TRUE(fails(code, text, [&] { play(flags); }));
    EXPECT_EQ(calls, 0);
  }

  TestProgram p;
  schema::StepT* step;
  int calls = 0;
  nnp_layer layer = repeating_layer(&calls);
  std::vector<const nnp_layer*> layers = {&layer};
};

TEST_F(ExternalStepTest, CallsALayerFromTheLoadOptions) {
  EXPECT_THAT(play(), testing::ElementsAre(3, 3, 5, 5));
  EXPECT_EQ(calls, 1);
}

TEST_F(ExternalStepTest, NamesALayerOfAnotherVersionAtLoad) {
  layer.version = 2;
  EXPECT_TRUE(fails(NNP_MISSING_LAYER, "test.Repeat version 1, but was given only version 2",
                    [&] { const Model model(p.file(), 0, layers); }));
}

TEST_F(ExternalStepTest, WithoutItsLayerCanBeLookedAtButNotRun) {
  layers.clear();
  EXPECT_STREQ(Model(p.file(), NNP_LOAD_WITHOUT_LAYERS).step(0).layer_name, "Repeat");
  expect_refusal(NNP_MISSING_LAYER, "test.Repeat", NNP_LOAD_WITHOUT_LAYERS);
}

TEST_F(ExternalStepTest, RefusesIncompleteOrAmbiguousLayers) {
  nnp_layer other = layer;
  layers.push_back(&other);
  expect_refusal(NNP_INVALID_ARGUMENT, "given twice");
  other.kernel = nullptr;
  expect_refusal(NNP_INVALID_ARGUMENT, "a rule and a kernel");
  other.struct_size = 0;
  expect_refusal(NNP_INVALID_ARGUMENT, "struct_size");
}

TEST_F(ExternalStepTest, RefusesOutputsThatTheRuleDoesNotGive) {
  const schema::Operand y = step->writes[0];
  step->writes = {floats(Memory::Arena, 3)};
  expect_refusal(NNP_INVALID_MODEL, "other outputs");
  step->writes = {p.operand(Memory::Arena, ElementType::U8, {p.number(4)}, p.number(0))};
  expect_refusal(NNP_INVALID_MODEL, "other outputs");
  step->writes = {y, floats(Memory::Arena, 4, 64)};
  expect_refusal(NNP_INVALID_MODEL, "other outputs");
  step->writes = {};
  expect_refusal(NNP_INVALID_MODEL, "from 1 to 256 outputs");
}

TEST_F(ExternalStepTest, RefusesLessScratchThanTheRuleAsksFor) {
  step->arguments = {p.number(8)};
  expect_refusal(NNP_INVALID_MODEL, "scratch");
}

TEST_F(ExternalStepTest, RefusesInputsThatTheLayerDoesNotTake) {
  const schema::Operand x = step->reads[0];
  for (const auto& reads : {std::vector<schema::Operand>{}, {schema::Operand()}, {x, x}}) {
    step->reads = reads;
    expect_refusal(NNP_INVALID_MODEL, "other inputs");
  }
  step->reads = {p.operand(Memory::Input, ElementType::U8, {p.number(2)}, p.number(0))};
  expect_refusal(NNP_INVALID_INPUT, "x must be a float32 vector");
}

TEST_F(ExternalStepTest, RefusesOperandsThatAreStridedOrOverlap) {
  step->reads = {floats(Memory::Arena, 2, 12)};
  expect_refusal(NNP_INVALID_MODEL, "overlap");
  p.program.axes[step->reads[0].first_axis()] = {p.number(2), p.number(0)};
  expect_refusal(NNP_INVALID_MODEL, "dense");
}

TEST_F(ExternalStepTest, RefusesATensorAttributeThatLacksItsData) {
  schema::LayerTensorT& tensor = add_tensor_attribute();
  tensor.words = {0};
  tensor.shape = {3};
  expect_refusal(NNP_INVALID_MODEL, "hold its data");
  tensor.shape = {-1, -1};
  expect_refusal(NNP_INVALID_MODEL, "negative");
  tensor.shape = {int64_t{1} << 31, int64_t{1} << 31};
  expect_refusal(NNP_INVALID_MODEL, "64 bits");
}

}  // namespace
}  // namespace nnplay::test
