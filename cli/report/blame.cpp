#include "cli/report/blame.h"

#include <algorithm>
#include <initializer_list>
#include <string>

namespace millpond::cli {
namespace {

using Words = std::initializer_list<std::string_view>;

bool has_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](auto word) { return text.find(word) != text.npos; });
}

bool starts_with_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](auto word) { return text.starts_with(word); });
}

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// As in cuMemAlloc and cudaMalloc, but not current_batch.
bool is_cuda_call(std::string_view name) {
  return std::ranges::any_of(Words{"cu", "cuda", "cublas", "cudnn", "nccl"}, [&](auto prefix) {
    return name.size() > prefix.size() && name.starts_with(prefix) && name[prefix.size()] >= 'A' &&
           name[prefix.size()] <= 'Z';
  });
}

Owner owner_of_script(std::string_view file, std::string_view function) {
  const bool is_in_framework =
      has_any(file, {"/torch/", "/cupy/", "/cupyx/", "/cupy_backends/", "/millpond/"});
  if (has_any(file, {"/site-packages/", "/dist-packages/"})) {
    return has_any(file, {"-packages/torch/", "-packages/cupy", "-packages/millpond/"})
               ? Owner::kFramework
               : Owner::kPackage;
  }
  const std::string_view name = last_part(file);
  const bool is_launcher = function == "<module>" && name.find('.') == name.npos &&
                           file.substr(0, file.size() - name.size()).ends_with("/bin/");
  if (is_launcher || has_any(file, {"/lib/python3", "/lib64/python3", "/torchinductor_"}) ||
      starts_with_any(file, {"<frozen ", "<eval_with_key>"})) {
    return Owner::kFramework;
  }
  return is_in_framework || file == "<string>" ? Owner::kPerhapsUsersScript : Owner::kUsersScript;
}

}  // namespace

std::string plain_name(std::string_view function) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name;
  for (size_t at = 0, depth = 0; at < function.size(); ++at) {
    const char letter = function[at];
    if (function.substr(at).starts_with(kAnonymous)) {
      at += kAnonymous.size() - 1;
    } else if (letter == '<' || (letter == '>' && depth > 0)) {
      depth = letter == '<' ? depth + 1 : depth - 1;
    } else if (depth == 0 && letter == '(') {
      break;
    } else if (depth == 0) {
      name = letter == ' ' && !name.ends_with("operator") ? "" : std::move(name) + letter;
    }
  }
  return name.empty() ? std::string(function) : name;
}

Owner owner_of(const formats::Frame& frame) {
  const std::string_view file = frame.file;
  const bool is_native = frame.line == 0 ||
                         std::ranges::any_of(Words{".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h",
                                                   ".hpp", ".tcc", ".S"},
                                             [&](auto ending) { return file.ends_with(ending); }) ||
                         has_any(file, {"/include/"});
  if (!is_native || file.ends_with(".py")) {
    return owner_of_script(file, frame.function);
  }
  const Owner owner = owner_of({frame.file, frame.line, frame.function}, "", "");
  // With no binary to go by, nothing says that such a frame is the user's.
  return owner == Owner::kUsersBinary ? Owner::kNativeLibrary : owner;
}

Owner owner_of(const Call& call, std::string_view inlined_into, std::string_view binary) {
  const std::string name = plain_name(call.function);
  if (last_part(binary).starts_with("libmillpond") || has_any(call.file, {"/include/millpond/"}) ||
      // A static link, where an inlined function may have lost its namespace.
      starts_with_any(plain_name(inlined_into), {"millpond::pool::", "millpond::trace::"})) {
    return Owner::kMillpond;
  }
  if (name.starts_with("torch::autograd::generated::")) {
    return Owner::kAutogradNode;
  }
  const bool is_in_library =
      starts_with_any(binary, {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"}) ||
      has_any(binary, {"/site-packages/", "/dist-packages/"}) ||
      starts_with_any(last_part(binary), {"libc.so", "libstdc++", "libc++", "libcuda", "libcublas",
                                          "libcudnn", "libcufft", "libcusolver", "libcusparse",
                                          "libnccl", "libtorch", "libc10", "libpython"}) ||
      starts_with_any(call.file, {"/usr/include/", "/usr/lib/", "/usr/local/cuda"}) ||
      has_any(call.file, {"/include/c++/", "/site-packages/", "/dist-packages/"}) ||
      starts_with_any(
          name, {"millpond::", "millpond_", "std::", "__gnu_cxx::", "thrust::", "cub::", "cuda::",
                 "rmm::", "at::", "c10::", "torch::", "cudart::", "libcudart_static", "__cuda"}) ||
      name == "_start" || (call.line == 0 && is_cuda_call(name));
  return is_in_library    ? Owner::kNativeLibrary
         : call.line != 0 ? Owner::kUsersNativeLine
                          : Owner::kUsersBinary;
}

}  // namespace millpond::cli
