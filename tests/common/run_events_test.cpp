#include "common/run_events.hpp"

#include <atomic>
#include <thread>

#include <gmock/gmock.h>

#include "common/log.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep {
namespace {

using testing::_;
using testing::ElementsAre;
using testing::FieldsAre;

struct Events : testing::Test {
  test::Scratch scratch;
  RunFolder folder{scratch.path()};
  fs::path file = scratch / "logs/events.jsonl";
};

TEST_F(Events, SumEachStartsLastTimes) {
  EventLog first(folder, 0, 2);
  first.write_times({{{"forward", 1}}, {{"forward", 2}}});
  first.write_times({{{"forward", 10}}, {{"forward", 20}}});
  EventLog(folder, 5, 1).write_times({{{"forward", 3}, {"saving", 4}}});
  const RunEvents events = read_events(folder);
  EXPECT_THAT(events.starts, ElementsAre(FieldsAre(0, 2, _), FieldsAre(5, 1, _)));
  EXPECT_THAT(events.times,
              ElementsAre(PhaseSeconds{{"forward", 13}, {"saving", 4}}, PhaseSeconds{{"forward", 20}}));
}

TEST_F(Events, BeginAnewAtStepZero) {
  EventLog(folder, 5, 2).write_times({{{"forward", 1}}});
  const EventLog again(folder, 0, 3);
  EXPECT_THAT(read_events(folder).starts, ElementsAre(FieldsAre(0, 3, _)));
  EXPECT_TRUE(read_events(folder).times.empty());
}

TEST_F(Events, ForgetWhatAStartWentBackOn) {
  EventLog(folder, 0, 1).write_confusion(4, "eval", {"a"}, {{{0, 0}, 1}});
  EventLog(folder, 10, 1).write_confusion(12, "test", {"a"}, {{{0, 0}, 1}});
  const EventLog back(folder, 4, 1);
  EXPECT_THAT(read_events(folder).starts, ElementsAre(FieldsAre(0, 1, _), FieldsAre(4, 1, _)));
  EXPECT_THAT(read_events(folder).confusions, ElementsAre(testing::Key("eval")));
}

TEST_F(Events, GoOnAfterAKillAtAnyByte) {
  EventLog(folder, 0, 1).write_times({{{"forward", 1}}});
  const std::string whole = read_file(file);
  for (std::size_t size = 0; size <= whole.size(); ++size) {
    scratch.write("logs/events.jsonl", whole.substr(0, size));
    const EventLog resumed(folder, 7, 2);
    const RunEvents events = read_events(folder);
    ASSERT_EQ(events.starts.size(), size < whole.find('\n') ? 1 : 2) << size;
    EXPECT_EQ(events.starts.back().step, 7);
  }
}

TEST_F(Events, KeepAMatrixWhateverItsClassesAreCalled) {
  EventLog(folder, 0, 1)
      .write_confusion(3, "eval/dev", {"a\"\n", "\xFF"}, {{{0, 0}, 5}, {{0, 1}, 2}, {{1, 1}, 7}});
  EXPECT_THAT(
      read_events(folder).confusions.at("eval/dev"),
      FieldsAre(3, ElementsAre("a\"\n", "\uFFFD"), 0, ElementsAre(ElementsAre(5, 2), ElementsAre(0, 7))));
}

TEST_F(Events, PoolAllButTheMostConfusedClasses) {
  std::vector<std::string> classes;
  ClassPairCounts counts{{{4000, 4999}, 3}};
  for (int index = 0; index < 5000; ++index) {
    classes.push_back(std::to_string(index));
    counts[{index, index}] = 1;
  }
  EventLog(folder, 0, 1).write_confusion(1, "eval", classes, counts);
  const RunEvents::Confusion matrix = read_events(folder).confusions.at("eval");
  EXPECT_THAT(std::vector(matrix.classes.end() - 2, matrix.classes.end()), ElementsAre("4000", "4999"));
  EXPECT_EQ(matrix.counts[22][23], 3);
  EXPECT_EQ(matrix.pooled, 4976);
  EXPECT_EQ(matrix.counts[24][24], 4976);
  EXPECT_LT(fs::file_size(file), 2000);
}

TEST_F(Events, ThatCannotBeWrittenAreOneWarning) {
  fs::create_directories(file);
  testing::internal::CaptureStderr();
  EventLog(folder, 0, 1).write_times({{{"forward", 1}}});
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "warning: cannot write " + file.string() + ": Is a directory; the report will be incomplete\n");
  EXPECT_TRUE(read_events(folder).starts.empty());
}

TEST(Log, LosesNoLineOfAnotherThreadWhileItIsRedirected) {
  constexpr int lines = 20'000;
  std::atomic<int> taken = 0;
  std::atomic<bool> done = false;
  const auto count = [&taken](std::string_view /*line*/) { ++taken; };
  log::redirect(count);
  std::thread writer([&done] {
    for (int line = 0; line < lines; ++line) log::write(log::Level::error, "a line");
    done = true;
  });
  while (!done) log::redirect(count);
  writer.join();
  log::redirect({});
  EXPECT_EQ(taken.load(), lines);
}

}  // namespace
}  // namespace lockstep
