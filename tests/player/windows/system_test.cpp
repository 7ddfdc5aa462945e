// What is Windows' own: its paths, its affinity mask and its count of memory.
#include <filesystem>
#include <fstream>

#include "src/platform/process.h"
#include "tests/player/placed_layer.h"
#include "tests/player/test_program.h"

// Last, because of its macros.
#include "src/platform/windows/win32.h"

namespace nnplay::test {
namespace {

uint64_t free_address_space() {
  uint64_t bytes = 0;
  MEMORY_BASIC_INFORMATION region = {};
  for (const char* at = nullptr; VirtualQuery(at, &region, sizeof region) != 0;) {
    if (region.State == MEM_FREE) bytes += region.RegionSize;
    at = static_cast<const char*>(region.BaseAddress) + region.RegionSize;
  }
  return bytes;
}

TEST(Windows, LoadsFromAPathBeyondMaxPathAndClosesWhatItOpened) {
  const std::string name(200, 'x');
  const std::string folder = testing::TempDir() + name + std::to_string(GetCurrentProcessId());
  const std::filesystem::path verbatim = R"(\\?\)" + folder + "\\" + name;
  ASSERT_TRUE(CreateDirectoryW(std::filesystem::path(R"(\\?\)" + folder).c_str(), nullptr));
  const Bytes file = reversal().file();
  std::ofstream(verbatim, std::ios::binary)
      .write(reinterpret_cast<const char*>(file.data()), std::ssize(file));

  const std::string roundabout = folder + "/../" + folder.substr(folder.find(name)) + "/" + name;
  for (const std::string& path : {roundabout, verbatim.string()}) {
    EXPECT_STREQ(Model(path).input(0).name, "x");
    EXPECT_STREQ(Model(path, NNP_LOAD_MAP).input(0).name, "x");
  }
  // A file that is still mapped cannot be cut short.
  EXPECT_TRUE(std::ofstream(verbatim, std::ios::trunc).is_open());
  EXPECT_TRUE(DeleteFileW(verbatim.c_str()));
  EXPECT_TRUE(RemoveDirectoryW(std::filesystem::path(R"(\\?\)" + folder).c_str()));
}

TEST(Windows, SaysWhatIsWrongWithAPath) {
  const auto loading = [](const char* path) { return [=] { const Model model(path); }; };
  EXPECT_TRUE(fails(NNP_IO_ERROR, "not UTF-8", loading("mod\xe8le.nnp")));
  EXPECT_TRUE(fails(NNP_IO_ERROR, "No such file", loading("")));
  EXPECT_TRUE(fails(NNP_IO_ERROR, "not a regular file", loading("NUL")));
  EXPECT_TRUE(fails(NNP_IO_ERROR, "(Windows error 123)", loading("what?.nnp")));
}

TEST(Windows, CountsTheCpusOfTheAffinityMask) {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  ASSERT_TRUE(GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all));
  ASSERT_TRUE(SetProcessAffinityMask(GetCurrentProcess(), allowed & -allowed));
  EXPECT_EQ(nnp_available_cpus(), 1);
  ASSERT_TRUE(SetProcessAffinityMask(GetCurrentProcess(), allowed));
  EXPECT_EQ(nnp_available_cpus(), std::popcount(allowed));
}

TEST(Windows, SaysHowMuchMemoryIsFree) {
  EXPECT_THAT(player::available_memory(),
              testing::AllOf(testing::Gt(uint64_t{1} << 24), testing::Lt(uint64_t{1} << 46)));
}

TEST(Windows, GetsMemoryBackFromATrimmedPlayer) {
  constexpr uint64_t kBytes = 16 << 20;
  const std::vector<float> x(kBytes / sizeof(float), 1);
  Player player(mapping(schema::MapOp::Neg).load());
  player.run({TensorView(x, {std::ssize(x)})});
  const uint64_t before = free_address_space();
  player.trim();
  EXPECT_GE(free_address_space(), before + kBytes);
}

TEST(Windows, RunsNativelyWhatIsPlacedOnOneDnn) {
  PlacedLayer layer;
  const auto a = layer.array(schema::Memory::Arena, {4, 32});
  const auto b = layer.array(schema::Memory::Weights, {32 * 32});
  layer.set_step(schema::MatMulT(), {a, b}, layer.array(schema::Memory::Arena, {4, 32}));
  Player placed(layer.load());
  Player native(layer.load(schema::Backend::Native));
  EXPECT_EQ(layer.play(placed), layer.play(native));
  EXPECT_EQ(layer.runs_on(placed), "native");
}

}  // namespace
}  // namespace nnplay::test
