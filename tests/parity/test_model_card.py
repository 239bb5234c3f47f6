"""The README.md of final/, as huggingface_hub, a Markdown renderer and Python read it."""

import csv
import html
import re

import pytest
import tasks
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

pytestmark = pytest.mark.usefixtures("in_language_fixtures")
LORA = {"lora": {"rank": 2}}
RERANKING = {"problem_type": "reranking"}


@pytest.mark.parametrize(
    ("task", "family", "model", "tag"),
    [
        ("classification", "bert", LORA, "text-classification"),
        ("classification", "bert", RERANKING, "text-ranking"),
        ("token_classification", "bert", LORA, "token-classification"),
        ("mlm", "roberta", {}, "fill-mask"),
        ("contrastive", "bert", {}, "sentence-similarity"),
        ("causal_lm", "llama", LORA, "text-generation"),
    ],
)
def test_the_hub_reads_the_scores_and_the_code_runs(lockstep, task, family, model, tag):
    config = tasks.make_config(task, family, **model) | {"max_duration": "2ba"}
    run, rows = lockstep(config, "test_loader.path=" + config["eval_loader"]["path"])
    card = ModelCard.load(run / "final" / "README.md")
    assert card.data.pipeline_tag == tag
    assert card.data.license is None and card.data.base_model is None
    results = {(it.dataset_split, it.metric_type): it.metric_value for it in card.data.eval_results}
    assert {("validation", "loss"), ("test", "loss")} < results.keys()
    for (split, metric), value in results.items():
        expected = rows[-1][f"test/{metric}"] if split == "test" else rows[-2][f"eval/{metric}"]
        assert value == pytest.approx(expected, abs=1e-4)

    blocks = re.findall(r"```python\n(.*?)```", card.text, re.DOTALL)
    assert len(blocks) == (2 if "lora" in model else 1)
    exec("\n".join(blocks).replace("path/to/this/folder", str(run / "final")), {})


def test_a_hub_model_is_the_base_model(lockstep, hub_folder):
    base = "sentence-transformers/all-MiniLM-L6-v2"
    commit = hub_folder(base, weights=True).name
    run, _ = lockstep(tasks.make_config("classification", base) | {"max_duration": "1ba"})
    card = ModelCard.load(run / "final" / "README.md")
    assert (card.data.base_model, card.data.library_name) == (base, "transformers")
    assert commit in card.text


def test_names_stay_text_in_yaml_and_in_markdown(lockstep, tmp_path):
    classes = ["<img src=x>", "a|b\\|c", "*d* _e_ `f` ~~g~~", "[h](http://i) &amp; $j$", "no"]
    name = 'x: "y" #z\n---\nlicense: mit \U0001f600'
    data = tmp_path / "<b>: 1.csv"
    with data.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *[("river", it) for it in classes]])
    config = tasks.make_config("classification", "bert") | tasks.loaders(str(data), str(data))
    run, _ = lockstep(config | {"max_duration": "1ba"}, f"run_name={name}")
    card = ModelCard.load(run / "final" / "README.md")
    assert (card.data.model_name, card.data.license) == (name, None)
    assert card.data.eval_results[0].dataset_name == data.name
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(card.text)
    for text in [*classes, data.name]:
        assert f"<td>{html.escape(text)}</td>" in page
    assert "<hr" not in page and str(tmp_path) not in card.content
