// Lets tests/parity/test_tokenizers.py drive the tokenizer.
//
//   tokenizer_probe write-bytes FOLDER   writes the files of the `bytes` tokenizer
//   tokenizer_probe encode FOLDER        answers the requests on standard input
//
// A request is the line "MAX_LENGTH FIRST_BYTES SECOND_BYTES", with -1 for no second text, and then the
// texts. The output is a JSON list with one [ids, segments, truncated] for each request.

#include <exception>
#include <iostream>

#include "common/errors.hpp"
#include "worker/tokenizer/tokenizer.hpp"

namespace lockstep {
namespace {

std::string read_text(std::int64_t size) {
  std::string text(size, '\0');
  if (!std::cin.read(text.data(), size)) throw InputError("a request ends inside its text");
  return text;
}

template <typename Number>
void print_list(const std::vector<Number>& numbers) {
  const char* separator = "";
  std::cout << '[';
  for (const int number : numbers) std::cout << std::exchange(separator, ",") << number;
  std::cout << ']';
}

void encode(const fs::path& folder) {
  FileSet files;
  for (const std::string& name : Tokenizer::file_names()) {
    if (fs::exists(folder / name)) files[name] = read_file(folder / name);
  }
  if (fs::exists(folder / "config.json")) files["config.json"] = read_file(folder / "config.json");
  const Tokenizer tokenizer(files, folder.string());

  const char* separator = "";
  std::cout << '[';
  for (std::int64_t limit = 0, first_size = 0, second_size = 0;
       std::cin >> limit >> first_size >> second_size;) {
    std::cin.ignore();
    const std::string first = read_text(first_size);
    const auto second = second_size < 0 ? std::nullopt : std::optional(read_text(second_size));
    const Encoding encoding = tokenizer.encode(first, second, limit);
    std::cout << std::exchange(separator, ",\n") << '[';
    print_list(encoding.ids);
    std::cout << ',';
    print_list(encoding.segments);
    std::cout << (encoding.truncated ? ",true]" : ",false]");
  }
  std::cout << "]\n";
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() == 2 && arguments[0] == "encode") {
    encode(arguments[1]);
  } else if (arguments.size() == 2 && arguments[0] == "write-bytes") {
    for (const auto& [name, content] : Tokenizer::bytes_files()) {
      File::create(fs::path(arguments[1]) / name).write(content);
    }
  } else {
    throw InputError("usage: tokenizer_probe encode|write-bytes FOLDER");
  }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  try {
    lockstep::run({argv + 1, argv + argc});
    return lockstep::exit_done;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return lockstep::exit_failure;
  }
}
