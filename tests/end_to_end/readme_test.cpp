#include <list>

#include <fmt/format.h>
#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "common/sockets.hpp"
#include "common/text.hpp"
#include "tests/end_to_end/training.hpp"

namespace lockstep::test {
namespace {

/// The lines of a page's shell blocks.
Words commands_in(const std::string& page) {
  Words commands;
  bool is_inside = false;
  for (const std::string& line : split(read_file(source_path(page)), '\n')) {
    if (line.starts_with("```")) {
      is_inside = line == "```sh";
    } else if (is_inside) {
      commands.push_back(line);
    }
  }
  return commands;
}

/// A folder with the files that the README and the guides speak of, and tiny stand-ins for the hub's models.
class Readme : public ::testing::Test {
 protected:
  Readme() {
    std::string tickets = "id,text,label\r\n";
    nlohmann::json instructions;
    for (int row = 0; row < 20; ++row) {
      tickets += fmt::format("{},\"old mills, {}\",{}\r\n", row, row, row % 2 == 0 ? "billing" : "defect");
      instructions.push_back({{"instruction", fmt::format("wait {}", row)}, {"output", "stones"}});
    }
    scratch.write("tickets.csv", tickets);
    scratch.write("new.csv", "id,text\n1,old mills\n");
    scratch.write("instructions.json", instructions.dump());
    scratch.write("questions.json", R"([{"instruction": "wait"}])");
    add_model("sentence-transformers--all-MiniLM-L6-v2", "bert");
    add_model("HuggingFaceTB--SmolLM2-135M-Instruct", "llama");
    for (const char* folder : {"configs", "examples"})
      fs::copy(source_path(folder), scratch / folder, fs::copy_options::recursive);
    add_program("gdb", "shift; exec \"$@\"");
    add_program("python", "test \"$WORLD_SIZE\" = 4");
    scratch.write("script.py", "");
  }

  void add_model(const std::string& id, const std::string& fixture) const {
    const std::string commit(40, 'a');
    const fs::path folder = "hub/models--" + id;
    scratch.write(folder / "refs/main", commit);
    const fs::path snapshot = scratch / folder / "snapshots" / commit;
    fs::create_directories(snapshot);
    fs::copy(source_path("tests/fixtures/language") / fixture, snapshot);
    if (fixture != "llama") return;
    // With room for a chat. Its positions are rotary, so the weights stay as they are.
    nlohmann::json config = nlohmann::json::parse(read_file(snapshot / "config.json"));
    config["max_position_embeddings"] = 512;
    write_file_atomically(snapshot / "config.json", config.dump());
  }

  /// Starts a command once, or if it names a rendezvous at `node-a` on two nodes.
  std::vector<Outcome> run(std::string command) const {
    const bool spans_nodes = command.find("endpoint node-a") != std::string::npos;
    boost::replace_all(command, "endpoint node-a", fmt::format("endpoint 127.0.0.1:{}", port.port));
    for (const char* hosts : {"node-a:2,node-b:2", "a:4,b:4"})
      boost::replace_all(command, hosts, "localhost:2");
    std::list<Job> nodes;
    for (int node = 0; node < (spans_nodes ? 2 : 1); ++node)
      nodes.emplace_back(scratch.path(), Words{command}, shell());
    std::vector<Outcome> outcomes(nodes.size());
    std::ranges::transform(nodes, outcomes.begin(), &Job::wait);
    return outcomes;
  }

  void add_program(const std::string& name, const std::string& body) const {
    fs::permissions(scratch.write("bin/" + name, "#!/bin/sh\n" + body + "\n"), fs::perms::owner_all);
  }

  Words shell() const {
    const auto folder_of = [](const fs::path& program) { return program.parent_path().string(); };
    return {"env",
            fmt::format("PATH={}:{}:{}:/usr/bin:/bin", (scratch / "bin").string(),
                        folder_of(lockstep_program()), folder_of(mpirun_program())),
            "HF_HUB_CACHE=" + (scratch / "hub").string(),
            "OMPI_ALLOW_RUN_AS_ROOT=1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
            "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
            "bash",
            "-c"};
  }

  Scratch scratch;
  const BoundSocket port = reserve_port("127.0.0.1", 0);
};

// `make` is what runs this test, and tests/package_test installs.
TEST_F(Readme, ItsCommandsWork) {
  for (std::string command : commands_in("README.md")) {
    if (command.starts_with("make ")) continue;
    SCOPED_TRACE(command);
    const bool trains = command.find("lockstep train") != std::string::npos;
    const bool continues = command.find("this continues") != std::string::npos;
    if (continues) fs::remove_all(scratch / "runs/tickets/final");
    if (trains && !continues) fs::remove_all(scratch / "runs");
    if (trains) boost::replace_first(command, ".yaml", ".yaml max_duration=3ep");
    for (const Outcome& outcome : run(command)) {
      ASSERT_EQ(outcome.status, 0) << outcome.output;
      EXPECT_EQ(outcome.output.find("Resuming") != std::string::npos, continues) << outcome.output;
    }
    if (trains) {
      EXPECT_TRUE(fs::exists(fs::directory_iterator(scratch / "runs")->path() / "final/model.safetensors"));
    }
  }
  EXPECT_THAT(read_file(scratch / "labelled.csv"), ::testing::ContainsRegex("1,old mills,(billing|defect)"));
  EXPECT_THAT(read_file(scratch / "answers.jsonl"), HasSubstr("wait"));
}

class Guide : public Readme, public ::testing::WithParamInterface<std::string> {};

// The commands for Slurm and Kubernetes need a cluster. schedulers_test.cpp runs what the manifests start.
TEST_P(Guide, ItsCommandsWork) {
  int commands = 0;
  for (const std::string& command : commands_in("docs/guides/" + GetParam() + ".md")) {
    if (is_one_of(split(command, ' ').front(), {"make", "sbatch", "kubectl"})) continue;
    SCOPED_TRACE(command);
    for (const Outcome& outcome : run(command)) {
      const bool may_stop = command.find("time_limit") != std::string::npos;
      ASSERT_TRUE(outcome.status == 0 || (may_stop && outcome.status == 75)) << outcome.output;
    }
    ++commands;
  }
  EXPECT_GE(commands, 3);
}

Words guide_names() {
  Words names;
  for (const fs::path& page : fs::directory_iterator(source_path("docs/guides")))
    names.push_back(page.stem());
  return names;
}

INSTANTIATE_TEST_SUITE_P(Each, Guide, ::testing::ValuesIn(guide_names()),
                         [](const auto& it) { return boost::replace_all_copy(it.param, "-", "_"); });

}  // namespace
}  // namespace lockstep::test
