#include "common/config/config.hpp"
#include "common/text.hpp"
#include "tests/end_to_end/training.hpp"

namespace lockstep::test {
namespace {

class Init : public Training {
 protected:
  Outcome init(const Words& arguments) const { return Job(scratch.path(), Words{"init"} + arguments).wait(); }

  Config init_config(const std::string& name, const std::string& content, const Words& more = {}) const {
    scratch.write(name, content);
    fs::remove(scratch / "c.yaml");
    const Outcome outcome = init(Words{name, "--output", "c.yaml"} + more);
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return load_config(scratch / "c.yaml", {}, ConfigUse::train).config;
  }
};

TEST_F(Init, WritesAConfigThatTrainsAndNeverReplacesOne) {
  const Words command{"train.tsv", "model.pretrained_model_name=bert", "max_seq_len=40",
                      "train_loader.text_columns=[first, second]", "train_loader.label_column=kind"};
  ASSERT_EQ(init(command).status, 0);
  const Outcome trained = Job(scratch.path(), {"train", "train.yaml"}).wait();
  ASSERT_EQ(trained.status, 0) << trained.output;
  EXPECT_EQ(metrics_rows(scratch / "runs/train", "eval/accuracy").front().at("step"), 0);

  scratch.write("train.yaml", "mine");
  EXPECT_THAT(init(command).errors(), ElementsAre(HasSubstr("train.yaml exists")));
  EXPECT_EQ(read_file(scratch / "train.yaml"), "mine");
}

TEST_F(Init, ChoosesTheTaskByTheColumns) {
  const Config labelled =
      init_config("a: ${b}, #c.csv", "\xEF\xBB\xBFid;Review;Rating\r\n1;fine;4\r\n2;bad;1\r\n");
  EXPECT_EQ(labelled.task, TaskKind::classification);
  EXPECT_THAT(labelled.train_loader.source.paths, ElementsAre("a: ${b}, #c.csv"));
  EXPECT_THAT(labelled.train_loader.read.text_columns, ElementsAre("Review"));
  EXPECT_EQ(labelled.train_loader.read.label_column, "Rating");
  EXPECT_EQ(labelled.save_folder, "runs/c");

  EXPECT_EQ(init_config("i.jsonl", R"({"instruction": "a", "response": "b", "category": "c"})").task,
            TaskKind::causal_lm);
  EXPECT_EQ(init_config("t.txt", "Some words.\n\nAnd more.\n").task, TaskKind::mlm);
  const Config chosen = init_config("t.txt", "Some words.\n", {"task=causal_lm", "eval_loader.path=d.txt"});
  EXPECT_TRUE(chosen.task == TaskKind::causal_lm);
  EXPECT_THAT(chosen.eval_loaders.at(0).source.paths, ElementsAre("d.txt"));
}

TEST_F(Init, TellsRowsForEmbeddingsFromARerankersAndAClassifiers) {
  for (const char* rows :
       {"anchor,positive,negative\na,b,c\n", "question,answer\na,b\n", "text1,text2,label\na,b,0\n",
        "sentence1,sentence2,score\na,b,3\n", "query,pos,neg\na,\"['b']\",\"['c']\"\n"}) {
    const Config config = init_config("p.csv", rows);
    EXPECT_EQ(config.task, TaskKind::contrastive) << rows;
    EXPECT_EQ(config.model.pretrained_model_name, "sentence-transformers/all-MiniLM-L6-v2");
  }
  EXPECT_EQ(init_config("p.csv", "text1,text2,human_match\na,b,0\nc,d,1\n").train_loader.read.label_column,
            "human_match");
  for (const std::string name : {"is_negative", "distance", "not_relevant", "cluster"}) {
    scratch.write("asks.csv", fmt::format("text1,text2,{}\na,b,0\nc,d,1\n", name));
    EXPECT_THAT(Job(scratch.path(), {"init", "asks.csv", "task=contrastive"}).wait().errors(),
                ElementsAre(HasSubstr("'" + name + "' is `0`")));
  }
  for (const char* rows : {"query,passage,label\na,b,0\n", "query,document,relevant\na,b,true\n"})
    EXPECT_EQ(init_config("p.csv", rows).model.problem_type, ProblemType::reranking) << rows;
  for (const char* rows : {"sentence1,sentence2,label\na,b,entailment\n", "premise,hypothesis,label\na,b,0\n",
                           "text1,text2,label\na,b,2\n", "question,answer,category\na,b,c\n",
                           "question,passage,label\na,b,0\nc,d,1\n"}) {
    const Config config = init_config("p.csv", rows);
    EXPECT_EQ(config.task, TaskKind::classification) << rows;
    EXPECT_EQ(config.model.problem_type, ProblemType::automatic) << rows;
  }
}

TEST_F(Init, FitsItsSuggestionsToTheKeysThatAreGiven) {
  const std::string rows = "text,label\na,0\nb,1\n";
  Config config = init_config("r.csv", rows,
                              {"gradient_accumulation_steps=4", "device_train_microbatch_size=8",
                               "eval_loader.max_rows=2", "save_folder=out/${run_name}"});
  settle_batch_size(config, 1, std::nullopt);
  EXPECT_EQ(config.global_train_batch_size, 32);
  EXPECT_EQ(config.eval_loaders.at(0).fraction, 0.1);
  EXPECT_EQ(config.save_folder, "out/c");
  EXPECT_THAT(init_config("r.csv", rows, {"eval_loader.split=test"}).eval_loaders.at(0).source.paths,
              ElementsAre("r.csv"));
}

TEST_F(Init, TellsWordTagsFromClassesAndNamesAFieldThatWouldBeLost) {
  EXPECT_EQ(init_config("w.jsonl", R"({"text": "Kyoto was dry", "labels": ["B-LOC", "O", "O"]})").task,
            TaskKind::token_classification);
  scratch.write("p.jsonl", R"({"instruction": "a", "output": "b", "rejected": "d"})");
  EXPECT_THAT(init({"p.jsonl"}).errors(),
              ElementsAre(HasSubstr("'rejected' is one of two compared answers")));
}

TEST_F(Init, NamesABadRowOfUnlabelledText) {
  scratch.write("t.csv", "text\nfine\none, two\n");
  EXPECT_THAT(init({"t.csv"}).errors(), ElementsAre(HasSubstr("t.csv:3")));
}

TEST_F(Init, AsksForTheLabelThatItCannotFindAndWritesNothing) {
  scratch.write("q.csv", "text,team\nhello,a\nbye,b\n");
  const Outcome outcome = init({"q.csv"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr("train_loader.label_column")));
  EXPECT_FALSE(fs::exists(scratch / "q.yaml"));
}

TEST(Completion, OffersCommandsFlagsAndKeysAndLeavesFilesToTheShell) {
  const Scratch scratch;
  const auto complete = [&](const Words& words) {
    const Words shell{"bash", "-c", R"(source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                                       _lockstep "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}")",
                      source_path("scripts/completion.bash"), lockstep_program()};
    return std::string(trim(Job(scratch.path(), words, shell).wait().output));
  };
  EXPECT_EQ(complete({"pre"}), "prepare predict");
  EXPECT_EQ(complete({"train", "--nn"}), "--nnodes");
  EXPECT_EQ(complete({"report", "--o"}), "--output");
  EXPECT_EQ(complete({"train", "job.yaml", "optimizer.l"}), "optimizer.lr=");
  EXPECT_EQ(complete({"train", "job.yaml", "--dry-run", "eval_loader.p"}), "eval_loader.path=");
  EXPECT_EQ(complete({"train", "s"}), "");
  scratch.write("seeds.yaml", "");
  EXPECT_EQ(complete({"train", "--nproc-per-node", "2", "see"}), "seed= seeds.yaml");
  scratch.write("seed runs/a.yaml", "");
  fs::remove(scratch / "seeds.yaml");
  EXPECT_EQ(complete({"train", "job.yaml", "see"}), "seed= seed\\ runs/");
  EXPECT_EQ(complete({"train", "job.yaml", "val_loader.p"}), "val_loader.path=");
  EXPECT_EQ(complete({"train", "job.yaml", "eval_loader.w"}), "");
  EXPECT_EQ(complete({"train", "job.yaml", "load_path", "=", "r"}), "");
}

}  // namespace
}  // namespace lockstep::test
