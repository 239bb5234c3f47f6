#include <sched.h>

#include <future>
#include <list>

#include <gmock/gmock.h>

#include "common/cores.hpp"
#include "common/gpus.hpp"
#include "common/rank_environment.hpp"
#include "common/slurm.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep {
namespace {

using ::testing::ElementsAre;

const std::vector<std::vector<int>> four_cores{{0, 4}, {1, 5}, {2, 6}, {3, 7}};

TEST(CoreShares, EachWorkerGetsWholePhysicalCores) {
  const CoreShare second = share_of_cores({four_cores, {}}, 1, 2);
  EXPECT_EQ(second.threads, 2);
  EXPECT_THAT(second.cpus, ElementsAre(2, 6, 3, 7));
}

TEST(CoreShares, AQuotaLowersTheThreadsAndPinsNothing) {
  const CoreShare share = share_of_cores({four_cores, 2}, 0, 2);
  EXPECT_EQ(share.threads, 1);
  EXPECT_TRUE(share.cpus.empty());
}

TEST(CoreShares, MoreWorkersThanCoresGetOneThreadEach) {
  const CoreShare share = share_of_cores({four_cores, {}}, 4, 5);
  EXPECT_EQ(share.threads, 1);
  EXPECT_TRUE(share.cpus.empty());
}

TEST(CoreShares, RanksDivideOnlyTheMaskThatTheyShare) {
  EXPECT_EQ(count_threads({four_cores, {}}, 1, 8), 4);
  EXPECT_EQ(count_threads({four_cores, {}}, 2, 8), 2);
  EXPECT_EQ(count_threads({four_cores, 16}, 1, 8), 2);
}

RankEnvironment read_from(const Variables& variables) {
  std::list<test::ScopedVariable> scope;
  for (const auto& [name, value] : variables) scope.emplace_back(name, value);
  return RankEnvironment::read();
}

const Variables srun{{"SLURM_PROCID", "6"},
                     {"SLURM_NTASKS", "7"},
                     {"SLURM_LOCALID", "0"},
                     {"SLURM_NODEID", "3"},
                     {"SLURM_STEP_TASKS_PER_NODE", "2(x3),1"},
                     {"SLURM_STEP_NODELIST", "gpu[08-10],login"},
                     {"SLURM_JOB_ID", "42"},
                     {"SLURM_STEP_ID", "0"}};

Variables with(Variables changes, const Variables& base) {
  changes.insert(base.begin(), base.end());
  return changes;
}

TEST(RankEnvironments, SrunsTasksMeetAtTheFirstHost) {
  const RankEnvironment place = read_from(with({{"PMI_RANK", "6"}, {"PMI_SIZE", "7"}}, srun));
  EXPECT_EQ(place.launch_method, LaunchMethod::slurm);
  EXPECT_THAT((std::vector{place.rank, place.world_size, place.local_world_size}), ElementsAre(6, 7, 1));
  EXPECT_EQ(place.master_addr, "gpu08");
  EXPECT_NE(place.master_port, read_from(with({{"SLURM_STEP_ID", "1"}}, srun)).master_port);
  EXPECT_EQ(read_from(with({{"MASTER_PORT", "1234"}}, srun)).master_port, 1234);
}

TEST(RankEnvironments, TheShellOfAnAllocationIsNoRank) {
  for (const Variables& shell : {Variables{{"SLURM_STEP_ID", ""}}, Variables{{"SLURM_STEP_ID", "4294967290"}},
                                 Variables{{"SLURM_PTY_PORT", "40000"}}}) {
    EXPECT_EQ(read_from(with(shell, srun)).world_size, 1);
  }
}

TEST(RankEnvironments, AllValuesComeFromTheFirstFamily) {
  const Variables mpi = with(
      {{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "4"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}},
      srun);
  EXPECT_EQ(read_from(mpi).rank, 2);
  const RankEnvironment place =
      read_from(with({{"RANK", "1"}, {"WORLD_SIZE", "3"}, {"MASTER_PORT", "9"}}, mpi));
  EXPECT_THAT((std::vector{place.rank, place.world_size, place.local_world_size}), ElementsAre(1, 3, 1));
}

TEST(RankEnvironments, AnotherMpiAcrossHostsNeedsAnAddress) {
  const Variables pmi{
      {"PMI_RANK", "1"}, {"PMI_SIZE", "4"}, {"MPI_LOCALRANKID", "1"}, {"MPI_LOCALNRANKS", "2"}};
  EXPECT_THAT(test::input_error([&] { read_from(pmi); }), ::testing::HasSubstr("set MASTER_ADDR"));
  EXPECT_EQ(read_from(with({{"MASTER_ADDR", "a"}}, pmi)).local_rank, 1);
}

TEST(Slurm, ListsAndTimesReadAsItsManualHasThem) {
  EXPECT_THAT(slurm::expand_hosts("r[1-2]n[09-10],a,b[7,9]-ib"),
              ElementsAre("r1n09", "r1n10", "r2n09", "r2n10", "a", "b7-ib", "b9-ib"));
  EXPECT_THAT(slurm::expand_counts("2(x3),1"), ElementsAre(2, 2, 2, 1));
  EXPECT_THAT(test::input_error([] { slurm::expand_hosts("a[1-"); }), ::testing::HasSubstr("a[1-"));
  EXPECT_EQ(slurm::parse_duration("1-02:03:04\n"), 93784);
  EXPECT_EQ(slurm::parse_duration("4:59"), 299);
  EXPECT_EQ(slurm::parse_duration("UNLIMITED"), std::nullopt);
}

TEST(RankEnvironments, ARankOutsideTheWorldIsRefused) {
  const test::ScopedVariable rank("RANK", "2");
  const test::ScopedVariable size("WORLD_SIZE", "2");
  EXPECT_THAT(test::input_error([] { RankEnvironment::read(); }),
              ::testing::HasSubstr("RANK must be a whole number from 0 to 1, not '2'"));
}

TEST(Placement, PinsEveryThreadNearAGpuAndNeverOutsideItsMask) {
  const std::vector<std::vector<int>> before = Cores::detect().physical;
  if (before.size() < 2) GTEST_SKIP() << "it takes two cores";
  cpu_set_t mask;
  ::sched_getaffinity(0, sizeof mask, &mask);
  const test::Scratch gpu;
  EXPECT_THAT(pin_near(gpu.path()), ElementsAre());
  for (const char* nowhere_or_everywhere : {"\n", "5000-5003\n", "0-1023\n"}) {
    gpu.write("local_cpulist", nowhere_or_everywhere);
    EXPECT_THAT(pin_near(gpu.path()), ElementsAre());
  }
  const int last = before.back().front();
  gpu.write("local_cpulist", std::to_string(last) + ",5000-5003\n");
  // From another thread than this one.
  EXPECT_THAT(std::async(std::launch::async, [&] { return pin_near(gpu.path()); }).get(), ElementsAre(last));
  EXPECT_THAT(Cores::detect().physical, ElementsAre(ElementsAre(last)));
  gpu.write("local_cpulist", std::to_string(before.front().front()));
  EXPECT_THAT(pin_near(gpu.path()), ElementsAre());
  ::sched_setaffinity(0, sizeof mask, &mask);
}

TEST(Placement, CountsTheGpusThatAreThereAndVisible) {
  const test::Scratch devices;
  ::setenv("CUDA_VISIBLE_DEVICES", "0,1", 1);
  EXPECT_EQ(count_gpus(devices.path()), 0);
  for (const char* name : {"nvidia0", "nvidia1", "nvidia12", "nvidiactl", "nvidia-uvm"})
    devices.write(name, "");
  for (const auto& [visible, count] : std::map<std::string, int>{
           {"", 0}, {"-1", 0}, {"2", 1}, {"GPU-8f1c,GPU-77ab", 2}, {"0,-1,1", 1}, {"0,1,2,3,4", 3}}) {
    ::setenv("CUDA_VISIBLE_DEVICES", visible.c_str(), 1);
    EXPECT_EQ(count_gpus(devices.path()), count) << visible;
  }
  ::unsetenv("CUDA_VISIBLE_DEVICES");
  EXPECT_EQ(count_gpus(devices.path()), 3);
}

}  // namespace
}  // namespace lockstep
