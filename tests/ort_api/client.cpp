// A program for ONNX Runtime, which knows nothing of nnplay. It prints what it learns of a model,
// so that two libraries can be compared, and checks that all the ways to run it agree.
//
//   client MODEL.onnx [absent|labels]
#include <onnxruntime_cxx_api.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <future>
#include <iostream>
#include <iterator>
#include <set>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr int64_t kDynamicExtent = 3;

void check(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("failed: " + what);
}

template <class Call>
Ort::Exception failure_of(const Call& call) {
  try {
    call();
  } catch (const Ort::Exception& error) {
    return error;
  }
  throw std::runtime_error("a call has succeeded that should fail");
}

std::vector<float> floats_of(const Ort::Value& value) {
  const auto* data = value.GetTensorData<float>();
  return {data, data + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

/// A model of floats, with made-up inputs.
class Client {
 public:
  explicit Client(Ort::Session session) : session_(std::move(session)) {
    for (size_t i = 0; i < session_.GetInputCount(); ++i) {
      const Ort::TypeInfo type = session_.GetInputTypeInfo(i);
      std::vector<int64_t> shape = type.GetTensorTypeAndShapeInfo().GetShape();
      for (int64_t& extent : shape) extent = extent < 0 ? kDynamicExtent : extent;
      Ort::Value& value = inputs_.emplace_back(
          Ort::Value::CreateTensor<float>(allocator_, shape.data(), shape.size()));
      const size_t count = value.GetTensorTypeAndShapeInfo().GetElementCount();
      for (size_t k = 0; k < count; ++k) {
        value.GetTensorMutableData<float>()[k] = std::sin(static_cast<float>(k + i));
      }
      input_names_.push_back(keep(session_.GetInputNameAllocated(i, allocator_)));
    }
    for (size_t i = 0; i < session_.GetOutputCount(); ++i) {
      output_names_.push_back(keep(session_.GetOutputNameAllocated(i, allocator_)));
    }
    expected_ = run({});
  }

  void print() {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      print_port("input", input_names_[i], session_.GetInputTypeInfo(i));
    }
    for (size_t i = 0; i < session_.GetOverridableInitializerCount(); ++i) {
      print_port("initializer",
                 session_.GetOverridableInitializerNameAllocated(i, allocator_).get(),
                 session_.GetOverridableInitializerTypeInfo(i));
    }
    for (size_t i = 0; i < expected_.size(); ++i) {
      print_port("output", output_names_[i], session_.GetOutputTypeInfo(i));
      print_port("result", output_names_[i], expected_[i].GetTypeInfo());
      std::cout << "values";
      for (const float value : floats_of(expected_[i])) std::cout << ' ' << value;
      std::cout << '\n';
    }
    const Ort::ModelMetadata about = session_.GetModelMetadata();
    std::cout << "about " << about.GetProducerNameAllocated(allocator_).get() << '|'
              << about.GetGraphNameAllocated(allocator_).get() << '|'
              << about.GetDomainAllocated(allocator_).get() << '|'
              << about.GetDescriptionAllocated(allocator_).get() << '|'
              << about.GetGraphDescriptionAllocated(allocator_).get() << '|' << about.GetVersion()
              << '\n';
    std::set<std::string> keys;
    for (const auto& key : about.GetCustomMetadataMapKeysAllocated(allocator_))
      keys.insert(key.get());
    for (const std::string& key : keys) {
      std::cout << "metadata " << key << '='
                << about.LookupCustomMetadataMapAllocated(key.c_str(), allocator_).get() << '\n';
    }
    check(!about.LookupCustomMetadataMapAllocated("no such key", allocator_), "an absent key");
  }

  /// For a classifier, whose outputs are strings and maps.
  void print_labels() {
    for (size_t i = 0; i < expected_.size(); ++i) {
      print_type(session_.GetOutputTypeInfo(i));
      print_nested(expected_[i]);
    }
    std::swap(expected_[0], inputs_[0]);
    std::cout << "failure fed " << failure_of([&] { run({}); }).GetOrtErrorCode() << '\n';
  }

  void run_from_threads() {
    std::vector<std::future<void>> threads(4);
    for (size_t t = 0; t < threads.size(); ++t) {
      threads[t] = std::async(std::launch::async, [this, t] {
        for (size_t i = t; i < t + 20; ++i) {
          expect(run({}), "a run on a thread");
          const size_t one = i % output_names_.size();
          const std::vector<Ort::Value> alone = session_.Run(
              {}, input_names_.data(), inputs_.data(), inputs_.size(), &output_names_[one], 1);
          expect_output(alone[0], one, "an output alone");
        }
      });
    }
    for (std::future<void>& thread : threads) thread.get();
  }

  void run_into_own_memory() {
    std::vector<std::vector<float>> rooms;
    std::vector<Ort::Value> outputs;
    for (const Ort::Value& like : expected_) {
      const std::vector<int64_t> shape = like.GetTensorTypeAndShapeInfo().GetShape();
      std::vector<float>& room = rooms.emplace_back(floats_of(like).size());
      outputs.push_back(Ort::Value::CreateTensor<float>(cpu_, room.data(), room.size(),
                                                        shape.data(), shape.size()));
    }
    session_.Run({}, input_names_.data(), inputs_.data(), inputs_.size(), output_names_.data(),
                 outputs.data(), outputs.size());
    expect(outputs, "a run into the caller's tensors");

    // The first is bound to that memory, and the others only to the device.
    std::ranges::fill(rooms[0], 0);
    Ort::IoBinding binding(session_);
    for (size_t i = 0; i < inputs_.size(); ++i) binding.BindInput(input_names_[i], inputs_[i]);
    binding.BindOutput(output_names_[0], outputs[0]);
    for (size_t i = 1; i < outputs.size(); ++i) binding.BindOutput(output_names_[i], cpu_);
    session_.Run({}, binding);
    const std::vector<Ort::Value> bound = binding.GetOutputValues();
    check(binding.GetOutputNames().back() == output_names_.back(), "the bound names");
    binding.ClearBoundOutputs();
    expect(bound, "a run with a binding");
    check(bound[0].GetTensorData<float>() == rooms[0].data(), "an output in place");
  }

  void run_asynchronously() {
    std::vector<Ort::Value> outputs(expected_.size());
    std::atomic<int> outcome = 0;
    const Ort::RunOptions options;
    session_.RunAsync(
        options, input_names_.data(), inputs_.data(), inputs_.size(), output_names_.data(),
        outputs.data(), outputs.size(),
        [](void* context, OrtValue**, size_t, OrtStatus* status) {
          *static_cast<std::atomic<int>*>(context) = Ort::Status(status).IsOK() ? 1 : -1;
        },
        &outcome);
    while (outcome == 0) std::this_thread::yield();
    check(outcome == 1, "an asynchronous run's status");
    expect(outputs, "an asynchronous run");
  }

  void print_failures() {
    const auto print = [](const char* what, const auto& call) {
      std::cout << "failure " << what << ' ' << failure_of(call).GetOrtErrorCode() << '\n';
    };
    const char* const unknown = "no such name";
    print("input name",
          [&] { session_.Run({}, &unknown, inputs_.data(), 1, output_names_.data(), 1); });
    print("output name", [&] {
      session_.Run({}, input_names_.data(), inputs_.data(), inputs_.size(), &unknown, 1);
    });
    print("short data", [&] {
      float one = 0;
      const int64_t two = 2;
      Ort::Value::CreateTensor<float>(cpu_, &one, 1, &two, 1);
    });
    const std::vector<int64_t> shape = inputs_[0].GetTensorTypeAndShapeInfo().GetShape();
    Ort::Value other = Ort::Value::CreateTensor<double>(allocator_, shape.data(), shape.size());
    std::swap(other, inputs_[0]);
    print("type", [&] { run({}); });
    std::swap(other, inputs_[0]);
    Ort::RunOptions options;
    print("terminated", [&] { run(options.SetTerminate()); });
    expect(run(options.UnsetTerminate()), "a run after failures");
  }

 private:
  const char* keep(Ort::AllocatedStringPtr name) {
    return names_.emplace_back(std::move(name)).get();
  }

  static void print_port(const char* role, const char* name, const Ort::TypeInfo& type) {
    const auto info = type.GetTensorTypeAndShapeInfo();
    std::cout << role << ' ' << name << ' ' << type.GetONNXType() << ' ' << info.GetElementType();
    const std::vector<int64_t> shape = info.GetShape();
    for (size_t i = 0; i < shape.size(); ++i) {
      std::cout << ' ' << shape[i] << ':' << info.GetSymbolicDimensions()[i];
    }
    std::cout << '\n';
  }

  static void print_type(const Ort::TypeInfo& type) {
    std::cout << "type " << type.GetONNXType() << '\n';
    if (type.GetONNXType() == ONNX_TYPE_SEQUENCE) {
      print_type(type.GetSequenceTypeInfo().GetSequenceElementType());
    } else if (type.GetONNXType() == ONNX_TYPE_MAP) {
      std::cout << "keys " << type.GetMapTypeInfo().GetMapKeyType() << '\n';
      print_type(type.GetMapTypeInfo().GetMapValueType());
    } else {
      std::cout << "elements " << type.GetTensorTypeAndShapeInfo().GetElementType() << '\n';
    }
  }

  void print_nested(const Ort::Value& value) {
    print_type(value.GetTypeInfo());
    if (!value.IsTensor()) {
      for (size_t i = 0; i < value.GetCount(); ++i) {
        print_nested(value.GetValue(static_cast<int>(i), allocator_));
      }
      return;
    }
    const auto info = value.GetTensorTypeAndShapeInfo();
    const size_t count = info.GetElementCount();
    if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
      std::string all(value.GetStringTensorDataLength(), ' ');
      std::vector<size_t> offsets(count);
      value.GetStringTensorContent(all.data(), all.size(), offsets.data(), count);
      std::cout << all;
      for (size_t i = 0; i < count; ++i) std::cout << offsets[i] << value.GetStringTensorElement(i);
    } else if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64) {
      for (size_t i = 0; i < count; ++i) std::cout << value.GetTensorData<int64_t>()[i] << ' ';
    } else {
      std::cout << "values";
      for (const float number : floats_of(value)) std::cout << ' ' << number;
    }
    std::cout << '\n';
  }

  std::vector<Ort::Value> run(const Ort::RunOptions& options) {
    return session_.Run(options, input_names_.data(), inputs_.data(), inputs_.size(),
                        output_names_.data(), output_names_.size());
  }

  void expect_output(const Ort::Value& value, size_t index, const char* what) const {
    check(std::ranges::equal(floats_of(value), floats_of(expected_[index]),
                             [](float a, float b) { return std::abs(a - b) <= 1e-4F; }),
          what);
  }

  void expect(const std::vector<Ort::Value>& values, const char* what) const {
    check(values.size() == expected_.size(), what);
    for (size_t i = 0; i < values.size(); ++i) expect_output(values[i], i, what);
  }

  Ort::AllocatorWithDefaultOptions allocator_;
  Ort::MemoryInfo cpu_ = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Ort::Session session_;
  std::vector<Ort::AllocatedStringPtr> names_;
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<Ort::Value> inputs_;
  std::vector<Ort::Value> expected_;
};

/// Only for nnplay: what it lacks says so, also past the end of the table that we know.
void call_what_is_absent() {
  const auto says = [](const Ort::Exception& error, const std::string& name) {
    check(error.GetOrtErrorCode() == ORT_NOT_IMPLEMENTED, name);
    check(std::string(error.what()).find(name) != std::string::npos, error.what());
  };
  Ort::SessionOptions options;
  says(failure_of([&] { options.AppendExecutionProvider_CUDA({}); }), "Provider_CUDA");
  says(failure_of([] { const Ort::CustomOpDomain domain("own"); }), "CreateCustomOpDomain");
  says(failure_of([] { const Ort::Graph graph; }), "CreateGraph");
  for (const uint32_t version : {11, ORT_API_VERSION + 10}) {
    using Later = OrtStatus* (*)();
    const auto* later = reinterpret_cast<const Later*>(OrtGetApiBase()->GetApi(version) + 1);
    says(failure_of([&] { Ort::ThrowOnError(later[99]()); }), "function number 100");
  }
}

void use(const char* path) {
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "client");
  env.DisableTelemetryEvents();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_ENABLE_ALL).DisableMemPattern();
  options.AddConfigEntry("some.key", "value");
  check(options.Clone().GetConfigEntry("some.key") == "value", "an entry");
  std::cout << "failure missing "
            << failure_of([&] { Ort::Session(env, "no such file", options); }).GetOrtErrorCode()
            << '\n';

  Client from_file(Ort::Session(env, path, options));
  from_file.print();
  from_file.run_into_own_memory();
  from_file.run_asynchronously();
  from_file.print_failures();

  const auto from_memory = [&] {
    std::ifstream file(path, std::ios::binary);
    const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
    return Ort::Session(env, bytes.data(), bytes.size(), options);
  };
  Client(from_memory()).run_from_threads();
}

}  // namespace

int main(int argc, char** argv) try {
  check(argc >= 2, "usage: client MODEL.onnx [absent|labels]");
  std::cerr << Ort::GetBuildInfoString() << '\n';
  const std::string mode = argc > 2 ? argv[2] : "";
  if (mode == "labels") {
    const Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "client");
    Client(Ort::Session(env, argv[1], Ort::SessionOptions())).print_labels();
  } else {
    use(argv[1]);
  }
  if (mode == "absent") call_what_is_absent();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
