"""Embedding models and rerankers beside sentence-transformers."""

import json
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
import record_training
import reference
import torch
from checks import assert_same, assert_same_steps
from record_language import WORDS
from scipy.stats import spearmanr
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.cross_encoder.evaluation import CrossEncoderRerankingEvaluator
from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss
from sentence_transformers.sentence_transformer import losses
from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
)
from sklearn.metrics import roc_auc_score

pytestmark = pytest.mark.usefixtures("in_language_fixtures")
TEXTS = [
    "How do I top up my card?",
    " Ünder the OLD mill, 42 herons wait\n",
    "the ferry leaves the harbour at 7:45, calls at two islands, and returns before dark. " * 40,
    "a",
]


def phrases(count, seed=0):
    """No two are the same, even in lower case."""
    rng, found = random.Random(seed), {}
    words = [word for word in WORDS if word.isascii() and word.islower() and word.isalpha()]
    while len(found) < count:
        found[" ".join(rng.choices(words, k=rng.randint(2, 6)))] = None
    return list(found)


def make_rows(*columns, count=44):
    texts = iter(phrases(count * len(columns)))
    return [{name: next(texts) for name in columns} for _ in range(count)]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def make_config(model, path, task="contrastive", **more):
    """Ten steps in file order, without dropout."""
    family = Path(model).name if Path(model).name in reference.NO_DROPOUT else "bert"
    return {
        "task": task,
        "model": {
            "pretrained_model_name": str(model),
            "model_config": reference.NO_DROPOUT[family],
        },
        "train_loader": {"path": path, "shuffle": False},
        "eval_loader": {"path": path},
        "global_train_batch_size": 8,
        "max_duration": "10ba",
        **record_training.RECIPES["adamw"],
        **more,
    }


@pytest.fixture
def predict(build_dir, tmp_path):
    def run(model, rows, column, *keys):
        path, output = write_rows(tmp_path / "input.jsonl", rows), tmp_path / "output.jsonl"
        command = [build_dir / "bin/lockstep", "predict", model, path, "-o", output, "--overwrite"]
        subprocess.run([*command, "device=cpu", *keys], check=True)
        return np.array([json.loads(line)[column] for line in output.read_text().splitlines()])

    return run


def assert_close(ours, theirs):
    """To 1e-5, relative above 1."""
    worst = (np.abs(ours - theirs) / np.maximum(1, np.abs(theirs))).max()
    print(f"largest difference: {worst:.1e}")
    assert ours.shape == theirs.shape
    assert worst <= 1e-5


def assert_embeds_alike(predict, name):
    model = SentenceTransformer(str(name), device="cpu")
    ours = predict(name, [{"text": text} for text in TEXTS], "embedding")
    assert_close(ours, model.encode(TEXTS))
    if any(model.prompts.values()):
        pairs = [{"query": text, "document": text} for text in TEXTS]
        assert_close(predict(name, pairs, "embedding_query"), model.encode_query(TEXTS))
        assert_close(predict(name, pairs, "embedding_document"), model.encode_document(TEXTS))
    return ours


def assert_scores_alike(predict, name):
    pairs = [(TEXTS[0], text) for text in TEXTS]
    ours = predict(name, [{"query": a, "passage": b} for a, b in pairs], "prediction")
    assert_close(ours, CrossEncoder(str(name), device="cpu").predict(pairs))
    return ours


def labelled_passages():
    rows = make_rows("query", "passage")
    return [
        row | {"query": rows[at - at % 4]["query"], "label": int(at % 4 == 1 or at % 7 == 0)}
        for at, row in enumerate(rows)
    ]


@pytest.mark.parametrize(
    ("repo_id", "settings"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", {}),
        ("sentence-transformers/all-mpnet-base-v2", {}),
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", {}),
        ("intfloat/e5-small-v2", {"query_prompt": "query: ", "document_prompt": "passage: "}),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", None),
    ],
)
def test_a_published_model_gives_the_same_before_and_after_training(
    repo_id, settings, hub_folder, lockstep, predict, tmp_path
):
    hub_folder(repo_id, weights=True)
    is_reranker = settings is None
    compare = assert_scores_alike if is_reranker else assert_embeds_alike
    before = compare(predict, repo_id)
    rows = labelled_passages() if is_reranker else make_rows("anchor", "positive")
    config = make_config(repo_id, write_rows(tmp_path / "rows.jsonl", rows), max_duration="4ba")
    config |= (
        {"task": "classification", "max_seq_len": 64} if is_reranker else {"contrastive": settings}
    )
    run, _ = lockstep(config)
    assert np.abs(compare(predict, run / "final") - before).max() > 1e-3


def descend(model, loss, rows, config):
    """The library's loss on the run's batches. Queries and documents get their prompts."""
    columns = [name for name in rows[0] if name != "label"]

    def terms_at(step):
        batch = reference.batch_at(rows, step, config)
        texts = [[row[name] for row in batch] for name in columns]
        labels = torch.tensor([float(row.get("label", 0)) for row in batch])
        if isinstance(model, CrossEncoder):
            return {"train/loss": loss(texts, labels)}
        prompts = [model.prompts["query"], *[model.prompts["document"]] * (len(texts) - 1)]
        features = [model.preprocess(it, prompt) for it, prompt in zip(texts, prompts, strict=True)]
        return {"train/loss": loss(features, labels)}

    return reference.descend(model, config, terms_at)


def without_dropout(family):
    return {"device": "cpu", "config_kwargs": dict(reference.NO_DROPOUT[family])}


def make_case(kind, tmp_path):
    """A model's folder, the rows, more keys, and what makes the library's model and loss."""
    if kind == "reranking":
        torch.manual_seed(17)
        options = {"model_kwargs": {"ignore_mismatched_sizes": True}, "num_labels": 1}
        CrossEncoder("bert", **options, **without_dropout("bert")).save(str(tmp_path / "start"))
        model = CrossEncoder(str(tmp_path / "start"), device="cpu")
        keys = {"task": "classification"}
        return tmp_path / "start", labelled_passages(), keys, model, BinaryCrossEntropyLoss(model)
    model = SentenceTransformer("bert", **without_dropout("bert"))
    rows, keys = make_rows("anchor", "positive"), {}
    loss = losses.MultipleNegativesRankingLoss(model)
    if kind == "triplets":
        rows = make_rows("anchor", "positive", "negative_1", "negative_2")
    elif kind == "graded":
        rows = [row | {"label": at * 7 % 6 / 5} for at, row in enumerate(rows)]
        loss = losses.CoSENTLoss(model)
    elif kind == "both_directions":
        rows = make_rows("anchor", "positive", "negative")
        keys = {"contrastive": {"both_directions": True, "scale": 8}}
        options = {
            "directions": ("query_to_doc", "doc_to_query"),
            "partition_mode": "per_direction",
        }
        loss = losses.MultipleNegativesRankingLoss(model, scale=8, **options)
    return "bert", rows, keys, model, loss


@pytest.mark.parametrize("kind", ["pairs", "triplets", "both_directions", "graded", "reranking"])
def test_ten_steps_have_its_losses_on_any_layout(kind, lockstep, build_dir, tmp_path):
    name, rows, keys, model, loss = make_case(kind, tmp_path)
    config = make_config(name, write_rows(tmp_path / "rows.jsonl", rows)) | keys
    history = descend(model, loss, rows, config)
    layouts = {"one": [], "three": ["--nproc-per-node=3", "device_train_microbatch_size=2"]}
    if (simulated := build_dir / "tests/bin/lockstep-worker-simulated").exists():
        layouts["gpu"] = ["--worker", simulated, "device=gpu", "precision=fp32"]
    for layout, arguments in layouts.items():
        assert_same_steps(lockstep(config, *arguments, name=layout)[1], history)


def save_tiny(folder, family, pooling, after, **options):
    torch.manual_seed(17)
    body = Transformer(
        family,
        max_seq_length=30,
        do_lower_case=family == "roberta",
        config_kwargs=dict(reference.NO_DROPOUT[family]),
    )
    pooled = Pooling(body.get_embedding_dimension(), **pooling)
    modules = [body, pooled, *after(pooled.get_embedding_dimension())]
    SentenceTransformer(modules=modules, device="cpu", **options).save(
        str(folder), create_model_card=False
    )
    return folder


PROMPTS = {
    "prompts": {"query": "the old ", "document": "red: ", "a": "a "},
    "default_prompt_name": "a",
}
DECLARED = {
    "all_modes": ("bert", {"pooling_mode": Pooling.POOLING_MODES[::-1]}, lambda _: [], {}),
    "prompt_left_out": (
        "distilbert",
        {"pooling_mode": Pooling.POOLING_MODES, "include_prompt": False},
        lambda _: [Normalize()],
        PROMPTS,
    ),
    "dense": (
        "modernbert",
        {"pooling_mode": "cls"},
        lambda size: [Dense(size, 12), Normalize(), Dense(12, 9, False, torch.nn.GELU())],
        PROMPTS,
    ),
}


@pytest.mark.parametrize("case", DECLARED)
def test_declared_modules_embed_train_and_are_saved(case, lockstep, predict, tmp_path):
    family, pooling, after, options = DECLARED[case]
    folder = save_tiny(tmp_path / family, family, pooling, after, **options)
    assert_embeds_alike(predict, folder)
    rows = make_rows("anchor", "positive", "negative")
    config = make_config(folder, write_rows(tmp_path / "rows.jsonl", rows))
    run, ours = lockstep(config, "--nproc-per-node=2")
    model = SentenceTransformer(str(folder), device="cpu")
    assert_same_steps(
        ours, descend(model, losses.MultipleNegativesRankingLoss(model), rows, config)
    )
    assert_embeds_alike(predict, run / "final")


def test_lowercasing_and_fewer_dimensions_are_honoured(predict, tmp_path):
    folder = save_tiny(tmp_path / "roberta", "roberta", {}, lambda _: [Normalize()], truncate_dim=5)
    (folder / "sentence_bert_config.json").write_text(
        '{"max_seq_length": 20, "do_lower_case": true}'
    )
    (folder / "tokenizer.json").write_text(Path("roberta/tokenizer.json").read_text())
    assert assert_embeds_alike(predict, folder).shape[1] == 5


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {}),
        ("gpt2", {"model": {"pretrained_model_name": "gpt2", "lora": {"rank": 2}}}),
        ("roberta", {"contrastive": {"projection": True, "pooling": "cls"}}),
        ("bert", {"train_loader": {"path": "text.txt"}, "contrastive": {"projection": True}}),
    ],
)
def test_what_is_trained_from_a_plain_model_loads_there(
    family, settings, lockstep, predict, tmp_path
):
    path = write_rows(tmp_path / "rows.jsonl", make_rows("anchor", "positive"))
    run, _ = lockstep(make_config(family, path, max_seq_len=30) | settings)
    assert_embeds_alike(predict, run / "final")
    if family == "llama":
        assert SentenceTransformer(str(run / "final"))[1].pooling_mode == "lasttoken"


def repeating_rows():
    """Few texts, so that they come again in every role."""
    rng, texts = random.Random(1), phrases(24)
    return [
        {
            "query": rng.choice(texts[:12]),
            "pos": rng.choice(texts[6:]),
            "neg": rng.sample(texts, at % 3),
        }
        for at in range(44)
    ]


def test_equal_texts_and_other_positives_are_no_negatives(lockstep, tmp_path):
    rows = repeating_rows()
    matches = {(row["query"], row["pos"]) for row in rows}
    config = make_config("bert", write_rows(tmp_path / "rows.jsonl", rows))
    config["contrastive"] = {"both_directions": True}
    model = SentenceTransformer("bert", **without_dropout("bert"))

    def embed(texts):
        return torch.nn.functional.normalize(model(model.preprocess(texts))["sentence_embedding"])

    def rank(first, second, is_match):
        hidden = [
            [i != j and (a == b or is_match(a, b)) for j, b in enumerate(second)]
            for i, a in enumerate(first)
        ]
        logits = (20 * embed(first) @ embed(second).T).masked_fill(torch.tensor(hidden), -torch.inf)
        return torch.nn.functional.cross_entropy(logits, torch.arange(len(first)))

    def terms_at(step):
        batch = reference.batch_at(rows, step, config)
        queries, positives = [row["query"] for row in batch], [row["pos"] for row in batch]
        candidates = positives + [text for row in batch for text in row["neg"]]
        forward = rank(queries, candidates, lambda a, b: (a, b) in matches)
        return {
            "train/loss": (forward + rank(positives, queries, lambda a, b: (b, a) in matches)) / 2
        }

    _, ours = lockstep(config, "--nproc-per-node=3")
    assert_same_steps(ours, reference.descend(model, config, terms_at))


def test_retrieval_and_similarity_have_its_scores(lockstep, tmp_path):
    rows = [row | {"query": row["query"] + " ."} for row in repeating_rows()]
    graded = [row | {"score": at % 5} for at, row in enumerate(make_rows("text1", "text2"))]
    path = write_rows(tmp_path / "rows.jsonl", rows)
    sets = [
        {"name": "search", "path": path},
        {"name": "sts", "path": write_rows(tmp_path / "sts.jsonl", graded)},
    ]
    run, ours = lockstep(make_config("bert", path, eval_loader=sets), "--nproc-per-node=2")
    model = SentenceTransformer(str(run / "final"), device="cpu")

    corpus = {text: text for row in rows for text in [row["pos"], *row["neg"]]}
    relevant = {
        row["query"]: {it["pos"] for it in rows if it["query"] == row["query"]} for row in rows
    }
    scores = InformationRetrievalEvaluator(
        {it: it for it in relevant}, corpus, relevant, mrr_at_k=[100]
    )(model)
    names = {"recall_at_1": "recall@1", "recall_at_5": "recall@5", "recall_at_10": "recall@10"}
    names |= {"map": "map@100", "mrr": "mrr@100", "ndcg_at_10": "ndcg@10"}
    assert_same(ours[-1], {f"eval/search/{a}": scores[f"cosine_{b}"] for a, b in names.items()})

    sides = [
        model.encode([row[name] for row in graded], convert_to_tensor=True)
        for name in ("text1", "text2")
    ]
    grades = torch.tensor([float(row["score"]) for row in graded])
    loss = losses.CoSENTLoss(model).compute_loss_from_embeddings(sides, grades).item()
    spearman = spearmanr(model.similarity_pairwise(*sides), grades).statistic
    assert_same(ours[-1], {"eval/sts/loss": loss, "eval/sts/spearman": spearman})


def test_a_reranker_keeps_its_activation_and_has_its_scores(lockstep, predict, tmp_path):
    name, rows, keys, _, _ = make_case("reranking", tmp_path)
    assert ((scores := assert_scores_alike(predict, name)) > 0).all() and (scores < 1).all()
    run, ours = lockstep(make_config(name, write_rows(tmp_path / "rows.jsonl", rows)) | keys)
    assert_scores_alike(predict, run / "final")
    model, samples = CrossEncoder(str(run / "final"), device="cpu"), {}
    for row in rows:
        sample = samples.setdefault(
            row["query"], {"query": row["query"], "positive": [], "negative": []}
        )
        sample["positive" if row["label"] else "negative"].append(row["passage"])
    theirs = CrossEncoderRerankingEvaluator(list(samples.values()))(model)
    auc = roc_auc_score(
        [row["label"] for row in rows], model.predict([(it["query"], it["passage"]) for it in rows])
    )
    assert_same(
        ours[-1],
        {"eval/mrr": theirs["mrr@10"], "eval/ndcg_at_10": theirs["ndcg@10"], "eval/auc": auc},
    )
