#include "worker/card/model_card.hpp"

#include <cmath>

#include <gmock/gmock.h>
#include <yaml-cpp/yaml.h>

#include "worker/card/markdown.hpp"

namespace lockstep {
namespace {

ModelCard card_from_the_hub() {
  return {.name = "intents",
          .architecture = "BertForSequenceClassification",
          .task = "classification",
          .usage = pipeline_usage("text-classification", "\"A text\""),
          .base_model = "owner/base",
          .base_commit = "abc123",
          .train = {.origin = {.hub_ids = {"owner/rows"}}, .count = 90},
          .eval = {{.origin = {.hub_ids = {"owner/rows"}, .subset = "en", .split = "dev"},
                    .count = 10,
                    .scores = {{"loss", NAN}, {"accuracy", 0.75}, {"recall/a", 1}, {"samples", 10}},
                    .start = {{"loss", 2}, {"accuracy", 0.25}}}}};
}

YAML::Node front_matter_of(const ModelCard& card) {
  const std::string text = format_model_card(card);
  return YAML::Load(text.substr(0, text.find("\n---\n")));
}

TEST(ModelCard, ListsEachDataSetThatWasTrainedOnOnce) {
  ModelCard card = card_from_the_hub();
  card.validation = ModelCard::Rows{.origin = {.hub_ids = {"owner/rows", "owner/target"}}};
  EXPECT_EQ(front_matter_of(card)["datasets"].as<std::vector<std::string>>(),
            (std::vector<std::string>{"owner/rows", "owner/target"}));
}

TEST(ModelCard, LinksWhatIsOnTheHubAndClaimsNoLicence) {
  const YAML::Node yaml = front_matter_of(card_from_the_hub());
  EXPECT_EQ(yaml["base_model"].Scalar(), "owner/base");
  EXPECT_EQ(yaml["datasets"][0].Scalar(), "owner/rows");
  EXPECT_FALSE(yaml["license"]);
  const YAML::Node result = yaml["model-index"][0]["results"][0];
  EXPECT_EQ(YAML::Dump(result["dataset"]), "{name: owner/rows, type: owner/rows, config: en, split: dev}");
  EXPECT_EQ(YAML::Dump(result["metrics"]), "- {type: accuracy, value: 0.7500}");
  EXPECT_THAT(
      format_model_card(card_from_the_hub()),
      testing::AllOf(testing::HasSubstr("[owner/base](https://huggingface.co/owner/base) at commit abc123"),
                     testing::HasSubstr("| loss | 2.0000 |  |\n| accuracy | 0.2500 | 0.7500 |\n\n")));
}

TEST(ModelCard, GivesTheHubNoBaseModelThatIsLocalOrOnlyLentItsSizes) {
  ModelCard local = card_from_the_hub();
  local.base_commit.clear();
  EXPECT_FALSE(front_matter_of(local)["base_model"]);
  ModelCard fresh = card_from_the_hub();
  fresh.base_model = "";
  EXPECT_FALSE(front_matter_of(fresh)["base_model"]);
  EXPECT_THAT(format_model_card(fresh), testing::HasSubstr("from fresh weights"));
}

TEST(ModelCard, KeepsUsersTextAsText) {
  ModelCard card = card_from_the_hub();
  card.name = "a\"\n---\nlicense: mit\u2028é";
  EXPECT_EQ(front_matter_of(card)["model-index"][0]["name"].Scalar(), card.name);
  EXPECT_EQ(markdown::text("card_arrival, dev.tsv (é)"), "card_arrival, dev.tsv (é)");
  EXPECT_EQ(markdown::text("<b>|_a_\\\n\xFF www.a"),
            "&#60;b&#62;&#124;&#95;a&#95;&#92;&#9226;\uFFFD www&#46;a");
}

}  // namespace
}  // namespace lockstep
