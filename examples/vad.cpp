// Prints where there is speech in a WAV file, with Silero VAD. The player keeps the network's
// state.
//
//   nnplay convert silero_vad.onnx -o vad.nnp --state state=stateN --const sr=16000
//   example-vad vad.nnp speech.wav
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <nnplay/nnplay.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr size_t kRate = 16000;
/// The network takes 32 ms at a time, after the last 4 ms of the frame before.
constexpr size_t kFrame = 512;
constexpr size_t kContext = 64;
/// The probability from which a frame counts as speech, and the pause that does not end it.
constexpr float kThreshold = 0.5F;
constexpr size_t kLongestPause = kRate / 2;

struct Sound {
  size_t rate = 0;
  std::vector<float> samples;
};

uint32_t little_endian(std::string_view bytes, size_t at, size_t size) {
  uint32_t value = 0;
  while (size-- > 0) value = value << 8 | static_cast<uint8_t>(bytes.at(at + size));
  return value;
}

/// The first channel of a 16-bit PCM file.
Sound read_wav(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw std::runtime_error("cannot read " + path);
  const std::string file(std::istreambuf_iterator<char>(stream), {});
  Sound sound;
  size_t block = 0;
  for (size_t at = 12; file.starts_with("RIFF") && at + 8 <= file.size();) {
    const std::string_view name = std::string_view(file).substr(at, 4);
    const auto chunk = std::string_view(file).substr(at + 8, little_endian(file, at + 4, 4));
    if (name == "fmt " && chunk.size() >= 16 && little_endian(chunk, 14, 2) == 16) {
      sound.rate = little_endian(chunk, 4, 4);
      block = little_endian(chunk, 12, 2);
    } else if (name == "data" && sound.rate > 0 && block >= 2) {
      for (size_t i = 0; i + block <= chunk.size(); i += block) {
        sound.samples.push_back(static_cast<int16_t>(little_endian(chunk, i, 2)) / 32768.0F);
      }
      return sound;
    }
    at += 8 + chunk.size() + chunk.size() % 2;
  }
  throw std::runtime_error(path + " is not a WAV file of 16-bit samples");
}

/// By straight lines, which is good enough to find speech.
std::vector<float> at_network_rate(const Sound& sound) {
  std::vector<float> result(sound.samples.size() * kRate / sound.rate);
  for (size_t i = 0; i < result.size(); ++i) {
    const size_t before = i * sound.rate / kRate;
    const size_t after = std::min(before + 1, sound.samples.size() - 1);
    const float share = static_cast<float>(i * sound.rate % kRate) / kRate;
    result[i] = (1 - share) * sound.samples[before] + share * sound.samples[after];
  }
  return result;
}

void print_stretch(size_t begin, size_t end) {
  const auto seconds = [](size_t sample) { return static_cast<double>(sample) / kRate; };
  if (begin < end) std::printf("%.3f to %.3f\n", seconds(begin), seconds(end));
}

void print_speech(nnplay::Player& player, const std::vector<float>& samples) {
  std::array<float, kContext + kFrame> window{};
  const nnplay::TensorView input(window, {1, kContext + kFrame});
  player.prepare({input});  // from here on, the player is safe in an audio callback

  // The stretch of speech so far, in samples.
  size_t begin = 0;
  size_t end = 0;
  for (size_t at = 0; at + kFrame <= samples.size(); at += kFrame) {
    std::copy_n(window.end() - kContext, kContext, window.begin());
    std::copy_n(&samples[at], kFrame, window.begin() + kContext);
    player.run({input});
    if (player.output(0).values<float>()[0] < kThreshold) continue;
    if (begin == end || at > end + kLongestPause) {
      print_stretch(begin, end);
      begin = at;
    }
    end = at + kFrame;
  }
  print_stretch(begin, end);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "usage: %s VAD.nnp SOUND.wav\n", argv[0]);
    return 2;
  }
  try {
    const nnplay::Model model(argv[1]);
    nnplay::Player player(model);
    print_speech(player, at_network_rate(read_wav(argv[2])));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
