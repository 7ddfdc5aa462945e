// libnnplay.dll loading a plug-in. On Linux, tests/layers does so through the tools.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "nnplay/layer.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

auto opening(const char* path) {
  return [=] { open_plugins({path}); };
}

class Plugin : public testing::Test {
 protected:
  // A DLL that is loaded cannot be deleted, so the next run clears the folder.
  static void SetUpTestSuite() {
    const fs::path folder = fs::temp_directory_path() / u8"nnplay 插件";
    fs::remove_all(folder);
    fs::create_directory(folder);
    fs::copy_file(NNP_TEST_LAYERS, folder / u8"modèle.dll");
    fs::current_path(folder);
  }
};

TEST_F(Plugin, IsLoadedByItsUtf8Path) {
  const auto layers = open_plugins({"modèle.dll"});
  ASSERT_FALSE(layers.empty());
  EXPECT_STREQ(layers[0]->name, "Differences");
}

TEST_F(Plugin, IsNotSearchedFor) {
  EXPECT_THAT(opening("kernel32.dll"), testing::ThrowsMessage<Error>(HasSubstr("cannot load")));
}

TEST_F(Plugin, MustBeALibraryOfLayers) {
  std::ofstream("text.dll") << "not a library";
  EXPECT_THAT(opening("text.dll"), testing::ThrowsMessage<Error>(HasSubstr("cannot load")));
  EXPECT_THAT(opening("C:/Windows/System32/kernel32.dll"),
              testing::ThrowsMessage<Error>(HasSubstr("is not a plug-in")));
}

}  // namespace
}  // namespace nnplay::test
