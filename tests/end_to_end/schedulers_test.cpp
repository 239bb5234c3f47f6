#include <spdlog/fmt/fmt.h>
#include <yaml-cpp/yaml.h>
#include <boost/algorithm/string/replace.hpp>

#include "common/run_events.hpp"
#include "tests/end_to_end/hosts.hpp"

// Test hosts stand for pods. tests/parity/test_manifests.py checks the manifests against their schemas.
namespace lockstep::test {
namespace {

class Pods : public Hosts {
 protected:
  static std::vector<YAML::Node> manifest(const std::string& name) {
    return YAML::LoadAllFromFile(source_path("examples/kubernetes") / name);
  }

  /// Runs a container's command with its own variables and the scheduler's, and with no home to keep a secret
  /// in.
  void start_pod(int index, const YAML::Node& container, std::map<std::string, std::string> variables) {
    for (const YAML::Node& variable : container["env"])
      variables[variable["name"].as<std::string>()] =
          "from " + variable["valueFrom"]["secretKeyRef"]["name"].as<std::string>();
    Words program{"env", "--unset=LOCKSTEP_SECRET", "--unset=XDG_CONFIG_HOME", "HOME=/proc",
                  "PATH=" + fs::path(lockstep_program()).parent_path().string()};
    Words words = container["command"].as<Words>() + container["args"].as<Words>();
    for (const auto& [name, value] : variables) {
      program.push_back(fmt::format("{}={}", name, value));
      for (std::string& word : words) boost::replace_all(word, fmt::format("$({})", name), value);
    }
    start(index, words, program);
  }

  /// Node 0's name appears only once its pod runs.
  void expect_one_job(const std::string& name) {
    EXPECT_TRUE(jobs.front().prints("Waiting for the name '" + name)) << jobs.front().output();
    hosts->add_name(0, name);
    expect_all_to_end(0);
    train(workers(2) + Words{"save_folder=expected"});
    expect_same_run("run", "expected");
    EXPECT_GE(read_events(RunFolder(scratch / "run")).starts.at(0).world_size, 2);
    EXPECT_FALSE(fs::exists(scratch / "host1/run/final"));
  }
};

TEST_F(Pods, OfTheIndexedJobTrainTogether) {
  const YAML::Node job = manifest("indexed-job.yaml").back();
  const YAML::Node pod = job["spec"]["template"]["spec"];
  for (int index = 0; index < job["spec"]["completions"].as<int>(); ++index)
    start_pod(index, pod["containers"][0], {{"JOB_COMPLETION_INDEX", std::to_string(index)}});
  expect_one_job(job["metadata"]["name"].as<std::string>() + "-0." + pod["subdomain"].as<std::string>());
}

// The variables are those of Kubeflow Trainer's torch plugin.
TEST_F(Pods, OfTheTrainJobTrainTogether) {
  const YAML::Node job = manifest("trainjob.yaml").front();
  const YAML::Node trainer = job["spec"]["trainer"];
  const std::string master = fmt::format("{0}-node-0-0.{0}", job["metadata"]["name"].as<std::string>());
  for (int index = 0; index < trainer["numNodes"].as<int>(); ++index) {
    start_pod(index, trainer,
              {{"PET_NNODES", trainer["numNodes"].as<std::string>()},
               {"PET_NPROC_PER_NODE", "auto"},
               {"PET_NODE_RANK", std::to_string(index)},
               {"PET_MASTER_ADDR", master},
               {"PET_MASTER_PORT", "29500"},
               {"JOB_COMPLETION_INDEX", std::to_string(index)}});
  }
  expect_one_job(master);
}

TEST_F(Pods, WithOnlyARankAndAnAddressJoinOneJob) {
  for (const int rank : {0, 1})
    start(rank, command({}),
          {"env", fmt::format("RANK={}", rank), "WORLD_SIZE=2", "MASTER_ADDR=master", lockstep_program()});
  expect_one_job("master");
}

}  // namespace
}  // namespace lockstep::test
