// Loading: files and memory, what a model tells of itself, and files that must be refused.
#include <filesystem>
#include <fstream>
#include <random>

#include "schema/file_header.h"
#include "tests/player/test_program.h"

namespace nnplay::test {
namespace {

using testing::ElementsAre;

Bytes bytes_of(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

FileHeader& header_of(Bytes& file) { return *reinterpret_cast<FileHeader*>(file.data()); }

testing::AssertionResult refused(const Bytes& file, const std::string& text, uint32_t flags = 0) {
  return fails(NNP_INVALID_MODEL, text, [&] { const Model model(file, flags); });
}

/// Copies `count` floats from the weights to its output.
TestProgram constant(int64_t count) {
  TestProgram p;
  const std::vector<float> values = ramp(count);
  p.weights = bytes_of({reinterpret_cast<const char*>(values.data()), values.size() * 4});
  p.add_input("unused", ElementType::F32, {{0, 0}});
  const auto y = p.operand(Memory::Arena, ElementType::F32, {p.number(count)}, p.number(0));
  p.segment().arena_size = p.number(count * 4);
  p.add_step(schema::CopyT(),
             {p.operand(Memory::Weights, ElementType::F32, {p.number(count)}, p.number(0))}, {y});
  p.add_output("y", y, {count});
  return p;
}

std::vector<float> play_constant(const Model& model) {
  Player player(model);
  player.run({TensorView(std::vector<float>(), {0})});
  return output_of<float>(player);
}

class LoadFile : public testing::Test {
 protected:
  ~LoadFile() override { std::filesystem::remove(path_object()); }

  std::filesystem::path path_object() const { return std::u8string(path.begin(), path.end()); }

  void write(const Bytes& bytes) const {
    std::ofstream(path_object(), std::ios::binary)
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }

  std::string path =
      testing::TempDir() + "modèle 模型 " + std::to_string(std::random_device()()) + ".nnp";
};

TEST_F(LoadFile, MapsOrCopiesItAndOutlivesItsName) {
  for (const uint32_t flags : {0, +NNP_LOAD_COPY, +NNP_LOAD_VERIFY_WEIGHTS, +NNP_LOAD_MAP}) {
    write(constant(300'000).file());
    const Model model(path, flags);
    std::error_code error;
    std::filesystem::remove(path_object(), error);
#if defined(_WIN32)
    if (flags == NNP_LOAD_MAP) error.clear();  // it may refuse to delete a mapped file
#endif
    EXPECT_FALSE(error);
    EXPECT_TRUE(play_constant(model) == ramp(300'000));
  }
}

TEST_F(LoadFile, IsUntouchedByWhatIsLaterDoneToIt) {
  Bytes file = constant(300'000).file();
  write(file);
  const Model model(path);
  std::ranges::fill(file, std::byte{0x7f});
  write(file);
  EXPECT_TRUE(play_constant(model) == ramp(300'000));
  write({});
  EXPECT_TRUE(play_constant(model) == ramp(300'000));
}

TEST_F(LoadFile, NoticesAFlippedBitAnywhereInLargeWeightsUnlessItIsMapped) {
  Bytes file = constant(300'000).file();
  const Section weights = header_of(file).weights;
  const auto loading = [&](uint32_t flags) {
    return [&, flags] { const Model model(path, flags); };
  };
  // From the last byte down, in strides that are shorter than a chunk of the reading.
  for (int64_t at = weights.size - 1; at >= 0; at -= 109'090) {
    file[weights.offset + at] ^= std::byte{1};
    write(file);
    for (const uint32_t flags : {0, +NNP_LOAD_COPY, NNP_LOAD_MAP | NNP_LOAD_VERIFY_WEIGHTS}) {
      ASSERT_TRUE(fails(NNP_INVALID_MODEL, "its weights", loading(flags))) << at;
    }
    ASSERT_NO_THROW(loading(NNP_LOAD_MAP)());
    file[weights.offset + at] ^= std::byte{1};
  }
  EXPECT_TRUE(fails(NNP_INVALID_ARGUMENT, "not both", loading(NNP_LOAD_COPY | NNP_LOAD_MAP)));
}

TEST_F(LoadFile, TakesAPathObject) {
  write(constant(4).file());
  const std::filesystem::path object = path_object();
  EXPECT_EQ(play_constant(Model(object)), ramp(4));
  EXPECT_EQ(play_constant(Model(object, {.flags = NNP_LOAD_COPY})), ramp(4));
}

TEST(Load, TheHeaderAndTheLibraryAreOfOneRelease) {
  EXPECT_EQ(nnp_version(), std::to_string(NNP_VERSION_MAJOR) + "." +
                               std::to_string(NNP_VERSION_MINOR) + "." +
                               std::to_string(NNP_VERSION_PATCH));
}

TEST_F(LoadFile, SaysWhyItCannot) {
  EXPECT_TRUE(fails(NNP_IO_ERROR, path + "\": No such file", [&] { const Model model(path); }));
  EXPECT_TRUE(fails(NNP_IO_ERROR, "folder", [] { const Model model(testing::TempDir()); }));
  write({});
  EXPECT_TRUE(fails(NNP_INVALID_MODEL, path + "\" is empty", [&] { const Model model(path); }));
}

TEST(Load, CopiesMemoryUnlessToldToBorrowIt) {
  const Bytes file = constant(16).file();
  alignas(64) std::array<std::byte, 2048> memory = {};
  ASSERT_LT(file.size(), memory.size());
  std::ranges::copy(file, memory.begin());
  const Model copied(memory);
  const Model borrowed(memory, NNP_LOAD_BORROW);
  std::fill_n(memory.begin() + std::ssize(file) - 64, 64, std::byte{0});
  EXPECT_EQ(play_constant(copied), ramp(16));
  EXPECT_EQ(play_constant(borrowed), std::vector<float>(16));
  EXPECT_TRUE(fails(NNP_INVALID_ARGUMENT, "aligned to 64",
                    [&] { const Model model({&memory[8], file.size()}, NNP_LOAD_BORROW); }));
}

TEST(Load, LetsTheCallerWriteTheFile) {
  Bytes file = constant(16).file();
  const auto write = [&](std::span<std::byte> to) { std::ranges::copy(file, to.begin()); };
  EXPECT_EQ(play_constant(Model(file.size(), write, NNP_LOAD_VERIFY_WEIGHTS)), ramp(16));
  file.back() ^= std::byte{1};
  EXPECT_THROW(Model(file.size(), write, NNP_LOAD_VERIFY_WEIGHTS), Error);
  EXPECT_THROW(Model(0, [](std::span<std::byte>) {}), Error);
  EXPECT_TRUE(fails(NNP_OUT_OF_MEMORY, "no memory", [&] { const Model model(SIZE_MAX, write); }));
  const auto give_up = [](std::span<std::byte>) { throw std::logic_error("no key"); };
  EXPECT_THROW(Model(file.size(), give_up), std::logic_error);
}

TEST(Load, DescribesPortsStepsAndMetadata) {
  TestProgram p = reversal();
  p.program.producer = "a test";
  auto& pair = *p.program.metadata.emplace_back(std::make_unique<schema::MetadataT>());
  pair.key = "labels";
  pair.value = std::string("a\0b", 3);
  const Model model = p.load();

  const nnp_port& x = model.input(0);
  EXPECT_STREQ(x.name, "x");
  EXPECT_EQ(x.type, NNP_FLOAT32);
  EXPECT_THAT(std::vector(x.shape, x.shape + x.rank), ElementsAre(-1, 3));
  EXPECT_EQ(x.max_shape[0], int64_t{1} << 40);
  EXPECT_STREQ(x.axis_names[0], "rows");
  EXPECT_STREQ(x.axis_names[1], "");
  EXPECT_EQ(model.output_index("y"), 0);
  EXPECT_TRUE(
      fails(NNP_INVALID_ARGUMENT, "no input \"z\"; it has \"x\"", [&] { model.input_index("z"); }));
  EXPECT_EQ(nnp_model_input(model.get(), 1), nullptr);
  EXPECT_STREQ(model.step(0).kind, "copy");
  EXPECT_STREQ(model.step(0).nodes[0], "node0");
  EXPECT_STREQ(model.producer(), "a test");
  EXPECT_THAT(model.metadata_keys(), ElementsAre("labels"));
  EXPECT_EQ(model.metadata("labels"), pair.value);
  EXPECT_EQ(model.metadata("other"), std::nullopt);

  p.program.node_names.clear();
  EXPECT_EQ(p.load().step(0).node_count, 0);
}

TEST(Load, SaysWhatAWrongFileIs) {
  EXPECT_TRUE(refused(bytes_of("\x08\x08\x12\x07pytorch"), "looks like an ONNX model"));
  EXPECT_TRUE(refused(bytes_of("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"));
  EXPECT_TRUE(refused(bytes_of("<!DOCTYPE html>"), "is not a .nnp file"));
  EXPECT_TRUE(refused(bytes_of("\x89NNP\n\x1a\n"), "treated it as text"));
}

TEST(Load, RefusesAFileCutOffAnywhere) {
  const Bytes file = constant(16).file();
  for (int64_t size = 1; size < std::ssize(file); ++size) {
    const std::string sizes = std::to_string(size < 128 ? 128 : file.size()) + " bytes, got ";
    ASSERT_TRUE(refused({file.begin(), file.begin() + size}, sizes + std::to_string(size)));
  }
}

TEST(Load, NoticesAnyChangedByte) {
  Bytes file = constant(16).file();
  const FileHeader header = header_of(file);
  for (size_t at = offsetof(FileHeader, header_checksum); at < file.size(); ++at) {
    file[at] ^= std::byte{0x10};
    if (at < header.weights.offset) {
      ASSERT_TRUE(refused(file, at < sizeof header ? "its header" : "its program"));
    } else {
      ASSERT_TRUE(refused(file, "its weights"));
    }
    file[at] ^= std::byte{0x10};
  }
}

TEST(Load, AsksForANewerNnplay) {
  Bytes file = reversal().file();
  ++header_of(file).format_version;
  EXPECT_TRUE(fails(NNP_UNSUPPORTED, "use a newer nnplay", [&] { const Model model(file); }));
  header_of(file).oldest_player = {9, 12, 1};
  EXPECT_TRUE(fails(NNP_UNSUPPORTED, "nnplay 9.12.1 or later", [&] { const Model model(file); }));
  --header_of(file).format_version;
  reseal(file);
  EXPECT_TRUE(fails(NNP_UNSUPPORTED, "nnplay 9.12.1 or later", [&] { const Model model(file); }));

  TestProgram p = reversal();
  p.program.producer = "nnplay 9.0";
  file = p.file();
  const schema::Step* step =
      schema::GetProgram(&file[sizeof(FileHeader)])->segments()->Get(0)->steps()->Get(0);
  auto* table = const_cast<flatbuffers::Table*>(reinterpret_cast<const flatbuffers::Table*>(step));
  ASSERT_TRUE(table->SetField<uint8_t>(schema::Step::VT_OPERATION_TYPE, 200, 0));
  reseal(file);
  for (const char* text : {"step kind 200", "(nnplay 9.0)"}) {
    EXPECT_TRUE(fails(NNP_UNSUPPORTED, text, [&] { const Model model(file); }));
  }
}

template <class Operation>
std::function<void(TestProgram&)> with_step(const std::function<void(Operation&)>& change) {
  return [=](TestProgram& p) {
    Operation operation;
    change(operation);
    p.add_step(std::move(operation), {}, {});
  };
}

TEST(Load, NamesTheWriterOfAnyValueThatItDoesNotKnow) {
  using namespace schema;
  using P = TestProgram&;
  const auto activation = [] { return std::make_unique<Activation>(MapOp{60}, 0, 0); };
  const auto reading = [](Memory memory, ElementType type) {
    return [=](P p) { p.segment().steps[0]->reads[0] = {memory, type, 0, 0, 0, 0}; };
  };
  const std::vector<std::pair<const char*, std::function<void(P)>>> cases = {
      {"register operation 99", [](P p) { p.compute(RegisterOp{99}, 0, 0); }},
      {"element type 8", reading(Memory::Arena, ElementType{8})},
      {"memory 9", reading(Memory{9}, ElementType::F32)},
      {"element type 17", [](P p) { p.program.inputs[0]->type = ElementType{17}; }},
      {"pixel format 9", [](P p) { p.program.inputs[0]->pixels = Pixels{9}; }},
      {"fit 9", [](P p) { p.program.inputs[0]->fit = Fit{9}; }},
      {"back end 9", [](P p) { p.segment().steps[0]->backend = Backend{9}; }},
      {"function 5", [](P p) { p = mapping(MapOp{5}); }},
      {"function 60", with_step<MatMulT>([&](auto& op) { op.activation = activation(); })},
      {"function 60", with_step<ConvT>([&](auto& op) { op.activation = activation(); })},
      {"weight layout 9", with_step<MatMulT>([](auto& op) { op.layout = WeightLayout{9}; })},
      {"weight layout 9", with_step<ConvT>([](auto& op) { op.layout = WeightLayout{9}; })},
      {"weight layout 9", with_step<PackMatrixT>([](auto& op) { op.layout = WeightLayout{9}; })},
      {"algorithm 9", with_step<ConvT>([](auto& op) { op.algorithm = ConvAlgorithm{9}; })},
      {"reduction 99", with_step<ReduceT>([](auto& op) { op.op = ReduceOp{99}; })},
      {"reduction 99", with_step<PrefixT>([](auto& op) { op.op = ReduceOp{99}; })},
      {"scatter 9", with_step<ScatterT>([](auto& op) { op.op = ScatterOp{9}; })},
      {"pooling 9", with_step<PoolT>([](auto& op) { op.op = PoolOp{9}; })},
      {"cell 9", with_step<RecurrentT>([](auto& op) { op.cell = Cell{9}; })},
      {"gate function 99", with_step<RecurrentT>([](auto& op) {
         op.directions = {{false, {}, {}, {GateOp{99}, 0, 0}}};
       })},
      {"row guard 9", with_step<AttentionT>([](auto& op) { op.guard = RowGuard{9}; })},
      {"headroom 9", with_step<IntegerLayerT>([](auto& op) {
         op.conv = std::make_unique<ConvT>();
         op.headroom = Headroom{9};
       })},
      {"weight layout 9", with_step<ConvBlockT>([](auto& op) {
         op.depthwise = std::make_unique<ConvT>();
         op.depthwise->layout = WeightLayout{9};
       })},
  };
  for (const auto& [text, change] : cases) {
    TestProgram p = reversal();
    change(p);
    p.program.producer = "nnplay 9.0";
    EXPECT_TRUE(fails(NNP_UNSUPPORTED, text, [&] { p.load(); }));
    EXPECT_TRUE(fails(NNP_UNSUPPORTED, "(nnplay 9.0)", [&] { p.load(); }));
  }
}

TEST(Load, RefusesAnIndexOutOfRange) {
  using enum ElementType;
  using schema::Operand;
  using P = TestProgram&;
  constexpr uint32_t kBad = 1000;
  const auto reading = [](const Operand& operand) {
    return [=](P p) { p.segment().steps[0]->reads[0] = operand; };
  };
  const auto writing = [](const Operand& operand) {
    return [=](P p) { p.segment().steps[0]->writes[0] = operand; };
  };
  schema::LoadRegistersT load;
  load.registers = {kBad};
  const std::vector<std::pair<const char*, std::function<void(P)>>> cases = {
      {"a register must exist", [](P p) { p.program.axes[0] = {kBad, 0}; }},
      {"a register must exist", [](P p) { p.program.axes[0] = {0, kBad}; }},
      {"a register must exist", [](P p) { p.program.inputs[0]->shape[0]->symbol = kBad; }},
      {"a register must exist", [](P p) { p.segment().symbols = {kBad}; }},
      {"a register must exist", [](P p) { p.segment().arena_size = kBad; }},
      {"a register must exist", [](P p) { p.segment().condition = p.program.registers.size(); }},
      {"a register must exist", [](P p) { p.segment().code[0] = {RegisterOp::Add, kBad, 0, 0}; }},
      {"a register must exist", [](P p) { p.compute(RegisterOp::Add, kBad, 0); }},
      {"a register must exist", [](P p) { p.compute(RegisterOp::Add, 0, kBad); }},
      {"a register must exist", [](P p) { p.add_check(kBad, "no", {}); }},
      {"a register must exist", [](P p) { p.add_check(0, "no", {kBad}); }},
      {"a register must exist", [](P p) { p.segment().moves = {{kBad, 0}}; }},
      {"a register must exist", [](P p) { p.segment().moves = {{0, kBad}}; }},
      {"a register must exist", [](P p) { p.segment().steps[0]->arguments = {kBad}; }},
      {"a register must exist", [&](P p) { p.add_step(load, {}, {}); }},
      {"a register must exist", reading({Memory::Arena, F32, 0, 0, kBad, 0})},
      {"a variable must exist", [](P p) { p.segment().reservations = {{0, 0}}; }},
      {"a variable must exist", reading({Memory::Variable, F32, 0, 0, 0, 0})},
      {"an input must exist", reading({Memory::Input, F32, 0, 1, 0, 0})},
      {"wider type", reading({Memory::Input, F64, 0, 0, 0, 0})},
      {"axes must exist", reading({Memory::Arena, F32, 2, 0, 0, UINT32_MAX})},
      {"at most 12 axes", reading({Memory::Arena, F32, 13, 0, 0, 0})},
      {"write only to", writing({Memory::Input, F32, 0, 0, 0, 0})},
      {"write only to", writing({Memory::Weights, F32, 0, 0, 0, 0})},
      {"name must exist", [](P p) { p.segment().steps[0]->nodes = {1}; }},
      {"have an operation", [](P p) { p.segment().steps[0]->operation.Reset(); }},
      {"min <= max", [](P p) { p.program.inputs[0]->shape[0]->min = -1; }},
      {"an output must be in", [](P p) { p.program.outputs[0]->value.reset(); }},
      {"port's type", [](P p) { p.program.outputs[0]->type = F64; }},
      {"rank may vary", [](P p) { p.program.inputs[0]->rank_varies = true; }},
      {"register must exist",
       [](P p) {
         p.program.outputs[0]->rank_varies = true;
         p.program.outputs[0]->rank = UINT32_MAX;
       }},
      {"more items than bytes", [](P p) { p.program.variables = UINT32_MAX; }},
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    TestProgram p = reversal();
    cases[i].second(p);
    EXPECT_TRUE(refused(p.file(), cases[i].first)) << "case " << i;
  }
}

TEST(Load, SurvivesDamageBehindRightChecksums) {
  const Bytes original = reversal().file();
  const std::vector<float> x = ramp(6);
  std::mt19937 random(1);
  int played = 0;
  int stopped = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    Bytes file = original;
    file[16 + random() % (file.size() - 16)] = std::byte(random() % (trial % 2 ? 256 : 8));
    reseal(file);
    try {
      Player player(Model(file), {.memory_limit = 1 << 20});
      player.run({TensorView(x, {2, 3})}, {.timeout_us = 10'000});
      ++played;
    } catch (const Error& error) {
      ASSERT_NE(error.code(), NNP_INTERNAL_ERROR) << error.what();
      ++stopped;
    }
  }
  EXPECT_GT(played, 100);
  EXPECT_GT(stopped, 1000);
}

}  // namespace
}  // namespace nnplay::test
