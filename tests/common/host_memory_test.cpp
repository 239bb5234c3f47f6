#include "common/host_memory.hpp"

#include <gmock/gmock.h>

#include "tests/support/scratch.hpp"

namespace lockstep {
namespace {

TEST(HostMemory, IsTheMachinesWithinTheTightestLimitOfItsCgroups) {
  using ::testing::FieldsAre;
  const test::Scratch scratch;
  const fs::path meminfo =
      scratch.write("meminfo", "MemTotal:  100 kB\nMemFree: 1 kB\nMemAvailable:  60 kB\n");
  scratch.write("free/memory.max", "max\n");
  scratch.write("new/memory.max", "50000\n");
  scratch.write("new/memory.stat", "anon_thp 7\nanon 20000\nfile 25000\n");
  scratch.write("old/memory.limit_in_bytes", "80000\n");
  scratch.write("old/memory.stat", "rss 1\ntotal_rss 70000\n");
  const std::vector<fs::path> groups{scratch / "free", scratch / "new", scratch / "old"};
  EXPECT_THAT(HostMemory::read(meminfo, std::span(groups).first(1)), FieldsAre(102400, 61440));
  EXPECT_THAT(HostMemory::read(meminfo, std::span(groups).first(2)), FieldsAre(50000, 30000));
  EXPECT_THAT(HostMemory::read(meminfo, groups), FieldsAre(50000, 10000));
}

}  // namespace
}  // namespace lockstep
