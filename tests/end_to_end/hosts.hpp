#pragma once

#include "tests/end_to_end/training.hpp"
#include "tests/support/test_hosts.hpp"

namespace lockstep::test {

/// Real jobs on three test hosts.
class Hosts : public Training {
 protected:
  void SetUp() override {
    if (const auto obstacle = TestHosts::obstacle()) GTEST_SKIP() << *obstacle;
    hosts.emplace(3);
    // Each host has a disk of its own. Only host 0 has the model and the run folder.
    for (const std::string host : {"1", "2"}) {
      for (const std::string name : {"job.yaml", "train.tsv", "dev.tsv"})
        scratch.write("host" + host + "/" + name, read_file(scratch / name));
    }
  }

  Job& start(int host, const Words& arguments, const Words& program = {lockstep_program()}) {
    const fs::path folder = host == 0 ? scratch.path() : scratch / ("host" + std::to_string(host));
    return jobs.emplace_back("/", arguments, hosts->on(host, folder) + program);
  }
  void expect_all_to_end(int status) {
    for (Job& job : jobs) {
      const Outcome outcome = job.wait();
      EXPECT_EQ(outcome.status, status) << outcome.output;
      EXPECT_THAT(job.leftovers(), ::testing::IsEmpty());
    }
    jobs.clear();
  }
  Words remote_shell() const { return {"env", "PRTE_MCA_plm_ssh_agent=" + hosts->remote_shell()}; }

  const Words meet{"--nnodes=2", "--rdzv-endpoint=host0"};
  std::optional<TestHosts> hosts;
  std::list<Job> jobs;
};

}  // namespace lockstep::test
