// Lets tests/parity/test_tokenizers.py and benchmarks/tokenizer.py drive the tokenizer.
//
//   tokenizer_probe write-bytes FOLDER   writes the files of the `bytes` tokenizer
//   tokenizer_probe encode FOLDER        answers the requests on standard input
//   tokenizer_probe time FOLDER THREADS  the same, after a line with the seconds that encoding took, its CPU
//                                        seconds, and those of loading
//   tokenizer_probe inspect FOLDER       reads {"texts", "sequences"}, to locate and to decode
//   tokenizer_probe set-special FOLDER   reads special tokens by name, and rewrites the folder
//   tokenizer_probe add-space FOLDER     rewrites the folder as for token classification
//   tokenizer_probe save FOLDER          rewrites the folder as a run would save it
//
// A request is the line "MAX_LENGTH FIRST_BYTES SECOND_BYTES", with -1 for no second text, and then the
// texts. The output is a JSON list with one [ids, segments, truncated] for each request.

#include <atomic>
#include <chrono>
#include <ctime>
#include <exception>
#include <future>
#include <iostream>

#include <nlohmann/json.hpp>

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

struct Request {
  std::int64_t limit;
  std::string first;
  std::optional<std::string> second;
};

std::vector<Request> read_requests() {
  std::vector<Request> requests;
  for (std::int64_t limit = 0, first_size = 0, second_size = 0;
       std::cin >> limit >> first_size >> second_size;) {
    std::cin.ignore();
    requests.push_back({limit, read_text(first_size),
                        second_size < 0 ? std::nullopt : std::optional(read_text(second_size))});
  }
  return requests;
}

std::vector<Encoding> encode_all(const Tokenizer& tokenizer, const std::vector<Request>& requests,
                                 int threads) {
  constexpr std::size_t share = 64;
  std::vector<Encoding> encodings(requests.size());
  std::atomic<std::size_t> taken = 0;
  const auto work = [&] {
    for (std::size_t first = 0; (first = taken.fetch_add(share)) < requests.size();) {
      for (std::size_t i = first; i < std::min(first + share, requests.size()); ++i) {
        encodings[i] = tokenizer.encode(requests[i].first, requests[i].second, requests[i].limit);
      }
    }
  };
  std::vector<std::future<void>> workers(threads);
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
  return encodings;
}

FileSet read_files(const fs::path& folder) {
  FileSet files;
  for (const std::string& name : Tokenizer::file_names()) {
    if (fs::exists(folder / name)) files[name] = read_file(folder / name);
  }
  if (fs::exists(folder / "config.json")) files["config.json"] = read_file(folder / "config.json");
  return files;
}

void write_files(const fs::path& folder, const FileSet& files) {
  for (const std::string& name : Tokenizer::file_names()) fs::remove(folder / name);
  for (const auto& [name, content] : files) {
    fs::remove(folder / name);
    File::create(folder / name).write(content);
  }
}

void inspect(const fs::path& folder) {
  const Tokenizer tokenizer(read_files(folder), folder.string());
  const auto request = nlohmann::json::parse(std::cin);
  nlohmann::json answer = {{"special_ids", tokenizer.special_ids()},
                           {"chat_template", tokenizer.chat_template()}};
  for (const auto& text : request.at("texts").get<std::vector<std::string>>()) {
    std::vector<std::size_t> begins;
    const std::vector<std::int32_t> ids = tokenizer.encode_plain(text, begins);
    answer["plain"].push_back({ids, begins});
  }
  for (const auto& ids : request.at("sequences").get<std::vector<std::vector<std::int32_t>>>()) {
    answer["decodings"].push_back(
        nlohmann::json::array({tokenizer.decode(ids, false), tokenizer.decode(ids, true)}));
  }
  std::cout << answer << '\n';
}

void set_special(const fs::path& folder) {
  const auto request = nlohmann::json::parse(std::cin);
  std::map<std::string, std::string> tokens;
  for (const auto& [name, value] : request.items()) tokens[name] = value.dump();
  FileSet files = read_files(folder);
  Tokenizer::set_special_tokens(files, tokens);
  write_files(folder, files);
}

void encode(const fs::path& folder, int threads, bool timed) {
  const auto cpu_seconds = [] { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; };
  const double before_loading = cpu_seconds();
  const Tokenizer tokenizer(read_files(folder), folder.string());
  const double loading = cpu_seconds() - before_loading;
  const std::vector<Request> requests = read_requests();
  const double before_encoding = cpu_seconds();
  const auto start = std::chrono::steady_clock::now();
  const std::vector<Encoding> encodings = encode_all(tokenizer, requests, threads);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (timed) std::cout << elapsed.count() << ' ' << cpu_seconds() - before_encoding << ' ' << loading << '\n';

  const char* separator = "";
  std::cout << '[';
  for (const Encoding& encoding : encodings) {
    std::cout << std::exchange(separator, ",\n") << '[';
    print_list(encoding.ids);
    std::cout << ',';
    print_list(encoding.token_types);
    std::cout << (encoding.truncated ? ",true]" : ",false]");
  }
  std::cout << "]\n";
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() == 2 && arguments[0] == "encode") {
    encode(arguments[1], 1, false);
  } else if (arguments.size() == 3 && arguments[0] == "time") {
    encode(arguments[1], std::stoi(arguments[2]), true);
  } else if (arguments.size() == 2 && arguments[0] == "write-bytes") {
    write_files(arguments[1], Tokenizer::bytes_files());
  } else if (arguments.size() == 2 && arguments[0] == "inspect") {
    inspect(arguments[1]);
  } else if (arguments.size() == 2 && arguments[0] == "set-special") {
    set_special(arguments[1]);
  } else if (arguments.size() == 2 && arguments[0] == "add-space") {
    FileSet files = read_files(arguments[1]);
    Tokenizer::add_prefix_space(files, arguments[1]);
    write_files(arguments[1], files);
  } else if (arguments.size() == 2 && arguments[0] == "save") {
    FileSet files = read_files(arguments[1]);
    Tokenizer::make_portable(files, arguments[1]);
    Tokenizer::protect_generic_class(files);
    write_files(arguments[1], files);
  } else {
    throw InputError(
        "usage: tokenizer_probe encode|inspect|set-special|add-space|save|write-bytes FOLDER, or time FOLDER "
        "THREADS");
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
