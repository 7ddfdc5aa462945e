#include "converter/base/foreign_formats.h"

#include <utility>

#include "schema/file_header.h"

namespace nnplay::converter {

std::string_view foreign_format(std::string_view bytes) {
  using namespace std::string_view_literals;
  struct Signature {
    size_t offset;
    std::string_view magic;
    std::string_view what;
  };
  constexpr std::string_view kWebPage = "it looks like a web page or XML; download the raw file";
  static constexpr Signature kSignatures[] = {
      {0, {kFileMagic.data(), kFileMagic.size()}, "it is a .nnp file, which is converted already"},
      {0, "PK\x03\x04",
       "it is a zip archive; unpack it, or export a PyTorch file with torch.onnx.export"},
      {0, "\x1f\x8b", "it is compressed with gzip; unpack it"},
      {0, "\xfd\x37zXZ", "it is compressed with xz; unpack it"},
      {0, "\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it"},
      {257, "ustar\0"sv, "it is a tar archive; unpack it"},
      {257, "ustar  \0"sv, "it is a tar archive; unpack it"},
      {0, "\x80\x02\x8a", "it is a PyTorch checkpoint; export the model with torch.onnx.export"},
      {0, "\x89HDF", "it is an HDF5 file, as Keras saves; export the model with tf2onnx"},
      {4, "TFL3", "it is a TensorFlow Lite model; convert it with tf2onnx"},
      {4, "ORTM", "it is in ONNX Runtime's own .ort format; use the .onnx that it was made from"},
      {0, "GGUF", "it is a GGUF file; export the original model to ONNX"},
      {4, "\0\0\0\0{\""sv,
       "it is a safetensors file, which has no graph; export the model to ONNX"},
      {0, "\x93NUMPY", "it is a NumPy array"},
      {0, "\x89PNG", "it is a PNG picture"},
      {0, "\xff\xd8\xff", "it is a JPEG picture"},
      {8, "WEBPVP8", "it is a WebP picture"},
      {0, "GIF87a", "it is a GIF picture"},
      {0, "GIF89a", "it is a GIF picture"},
      {0, "II*\0"sv, "it is a TIFF picture"},
      {0, "MM\0*"sv, "it is a TIFF picture"},
      {0, "BM", "it is a BMP picture"},
      {4, "ftypavif", "it is an AVIF picture"},
      {4, "ftypheic", "it is a HEIC picture"},
      {8, "WAVEfmt", "it is a WAV recording"},
      {0, "/annex/objects/", "it is a git-annex pointer; fetch the file with `git annex get`"},
      {0, "<", kWebPage},
      {0, "\n\n<", kWebPage},
      {0, "\xef\xbb\xbf<", kWebPage},
      {0, "{", "it looks like JSON, such as a server's error; download the .onnx file itself"},
      {0, "ir_version:", "it is ONNX as text; load it with onnx.load, and save it as .onnx"}};
  if (bytes.empty()) return "it is empty";
  for (const auto& [offset, magic, what] : kSignatures) {
    if (offset < bytes.size() && bytes.substr(offset).starts_with(magic)) return what;
  }
  return {};
}

std::string_view guess_from_name(std::string_view path) {
  constexpr std::string_view kWeights = ": it may hold a model's weights; name the .onnx beside it";
  constexpr std::pair<std::string_view, std::string_view> kEndings[] = {
      {".pb", ": it may be a tensor, or a TensorFlow model, which tf2onnx converts"},
      {".pkl", ": it may be a Python pickle; export the model to ONNX"},
      {".data", kWeights},
      {".onnx_data", kWeights}};
  for (const auto& [ending, guess] : kEndings) {
    if (path.ends_with(ending)) return guess;
  }
  return {};
}

}  // namespace nnplay::converter
