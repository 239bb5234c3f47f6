// Usage: prompts_probe FOLDER OUTPUT_FOLDER < REQUEST
// For tests/parity. The request is {template, chat_template, format, rows, tools}. For each row the answer
// has `all` its token rows, the last one's ids and mask, and its prompt; or its error.
#include <iostream>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "worker/prompts/prompter.hpp"
#include "worker/table/bad_row.hpp"

namespace lockstep {
namespace {

using nlohmann::json;

json answer(const fs::path& folder, const fs::path& written, const json& request) {
  FileSet files;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != ".safetensors") files[entry.path().filename()] = read_file(entry.path());
  }
  const Tokenizer tokenizer(files, folder);
  CausalLmConfig config;
  config.prompt_template = request.value("template", "");
  config.chat_template = parse_choice<ChatTemplateName>(request.value("chat_template", "auto")).value();
  config.response_loss_only = true;
  const Prompter prompter(config, tokenizer);
  const RowFormat format = parse_choice<RowFormat>(request.at("format").get<std::string>()).value();
  const bool has_response = format == RowFormat::alpaca || format == RowFormat::prompt;

  const auto tools = request.value("tools", std::vector<std::string>());
  json rows = json::array();
  for (const auto& cells : request.at("rows").get<std::vector<std::vector<std::string>>>()) {
    const RowExtras extras{.tools = tools.empty() ? "" : tools.at(rows.size())};
    json& row = rows.emplace_back();
    try {
      for (const auto& [ids, mask] : prompter.encode_all(format, cells, extras))
        row["all"].push_back({{"ids", ids}, {"mask", mask}});
      row.update(json(row["all"].back()));
      row["prompt"] =
          prompter.prompt(format, std::span(cells).first(cells.size() - (has_response ? 1 : 0)), extras).ids;
    } catch (const table::BadRow& fault) {
      row = {{"error", fault.what()}};
    }
  }
  prompter.write_chat_template(files, format);
  fs::create_directories(written);
  for (const auto& [name, content] : files) File::create(written / name).write(content);
  return rows;
}

}  // namespace
}  // namespace lockstep

int main(int count, char** arguments) {
  if (count != 3) return lockstep::exit_bad_input;
  try {
    std::cout << lockstep::answer(arguments[1], arguments[2], nlohmann::json::parse(std::cin));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return lockstep::exit_status_of(error);
  }
}
