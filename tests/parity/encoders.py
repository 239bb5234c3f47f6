"""MosaicBERT, FlexBERT and the two algorithms, padded and without dropout, on saved weights."""

import math
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
from safetensors.torch import load_file
from torch.nn import functional

ACTIVATIONS = {
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "relu": functional.relu,
}
FLEX_DEFAULTS = {
    "attention_layer": "base",
    "bert_layer": "prenorm",
    "mlp_layer": "mlp",
    "num_initial_layers": 1,
    "normalization": "layernorm",
    "norm_kwargs": {},
    "hidden_act": "gelu",
    "embedding_layer": "absolute_pos",
    "embed_norm": True,
    "final_norm": False,
    "skip_first_prenorm": False,
    "sliding_window": -1,
    "global_attn_every_n_layers": -1,
    "rotary_emb_base": 10_000,
    "local_attn_rotary_emb_base": -1,
    **dict.fromkeys(["attn_qkv_bias", "attn_out_bias", "mlp_in_bias", "mlp_out_bias"], False),
    "pooling_type": "cls",
    "decoder_bias": True,
    "head_class_act": "silu",
    "head_class_bias": False,
    "head_class_norm": False,
    "head_pred_act": "silu",
    "head_pred_bias": False,
    "head_pred_norm": True,
}


def slopes(heads):
    whole = 2 ** int(math.log2(heads))
    own = [2 ** (-8 * head / whole) for head in range(1, whole + 1)]
    return own if whole == heads else own + slopes(2 * whole)[::2][: heads - whole]


def distances(length):
    return (torch.arange(length)[:, None] - torch.arange(length)).abs()


def forbid(hidden):
    return torch.where(hidden, -1e9, 0.0)


def alibi(heads, mask):
    """What is added to the scores: [samples, heads, queries, keys]."""
    bias = -torch.tensor(slopes(heads))[:, None, None] * distances(mask.shape[1])
    return bias + forbid(mask[:, None, None, :] == 0)


def rotate(x, base):
    half = x.shape[-1] // 2
    angles = torch.arange(x.shape[-2])[:, None] * base ** (-torch.arange(half) / half)
    turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1)


def attend(qkv, heads, bias, base=None):
    query, key, value = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    if base:
        query, key = rotate(query, base), rotate(key, base)
    scores = query @ key.mT / math.sqrt(query.shape[-1]) + bias
    return (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)


class Encoder(torch.nn.Module):
    """A classifier or a masked language model, which must use every saved weight."""

    def __init__(self, folder, task, settings):
        super().__init__()
        saved = load_file(Path(folder) / "model.safetensors")
        self.weights = {name: torch.nn.Parameter(weight) for name, weight in saved.items()}
        self.registered = torch.nn.ParameterList(self.weights.values())
        self.unused, self.classifies = set(saved), task == "classification"
        self.config = SimpleNamespace(**settings, num_labels=2, problem_type=None)

    def state_dict(self):
        return self.weights

    def weight(self, name):
        self.unused.discard(name)
        return self.weights[name]

    def affine(self, name, bias):
        return self.weight(f"{name}.weight"), self.weight(f"{name}.bias") if bias else None

    def linear(self, x, name, bias=True):
        return functional.linear(x, *self.affine(name, bias))

    def norm(self, x, name, eps=1e-5, bias=True):
        return functional.layer_norm(x, x.shape[-1:], *self.affine(name, bias), eps)

    def forward(self, input_ids, attention_mask, token_type_ids=0, labels=None):
        states = self.encode(input_ids, attention_mask, token_type_ids)
        logits = self.classify(states, attention_mask) if self.classifies else self.predict(states)
        assert not self.unused, self.unused
        if labels is None:
            return SimpleNamespace(logits=logits)
        loss = functional.cross_entropy(logits.flatten(0, -2), labels.flatten())
        return SimpleNamespace(logits=logits, loss=loss)


class MosaicBert(Encoder):
    WORDS = "bert.embeddings.word_embeddings.weight"

    def encode(self, ids, mask, types):
        heads = self.config.num_attention_heads
        x = functional.embedding(ids, self.weight(self.WORDS), self.config.pad_token_id)
        x = x + self.weight("bert.embeddings.token_type_embeddings.weight")[types]
        x = self.norm(x, "bert.embeddings.LayerNorm")
        for layer in range(self.config.num_hidden_layers):
            at = f"bert.encoder.layer.{layer}"
            mixed = attend(self.linear(x, f"{at}.attention.self.Wqkv"), heads, alibi(heads, mask))
            x = x + self.linear(mixed, f"{at}.attention.output.dense")
            x = self.norm(x, f"{at}.attention.output.LayerNorm")
            gate, value = self.linear(x, f"{at}.mlp.gated_layers", bias=False).chunk(2, -1)
            x = x + self.linear(functional.gelu(gate) * value, f"{at}.mlp.wo")
            x = self.norm(x, f"{at}.mlp.layernorm")
        return x

    def classify(self, x, _mask):
        return self.linear(self.linear(x[:, 0], "bert.pooler.dense").tanh(), "classifier")

    def predict(self, x):
        x = functional.gelu(self.linear(x, "cls.predictions.transform.dense"))
        x = self.norm(x, "cls.predictions.transform.LayerNorm")
        return functional.linear(x, self.weight(self.WORDS), self.weight("cls.predictions.bias"))


class FlexBert(Encoder):
    WORDS = "bert.embeddings.tok_embeddings.weight"

    def __init__(self, folder, task, settings):
        super().__init__(folder, task, FLEX_DEFAULTS | settings)

    def norm(self, x, name):
        if self.config.normalization == "layernorm":
            return super().norm(x, name, **self.config.norm_kwargs)
        eps = self.config.norm_kwargs.get("eps", 1e-5)
        return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * self.weight(f"{name}.weight")

    def choice(self, key, layer):
        initial = layer < self.config.num_initial_layers and vars(self.config).get(f"initial_{key}")
        return initial or vars(self.config)[key]

    def attention(self, qkv, mask, layer):
        c, bias = self.config, forbid(mask[:, None, None, :] == 0)
        every, base = c.global_attn_every_n_layers, c.rotary_emb_base
        if c.sliding_window > 0 and (every < 0 or layer % every):
            bias = bias + forbid(distances(mask.shape[1]) > c.sliding_window / 2)
            base = base if c.local_attn_rotary_emb_base < 0 else c.local_attn_rotary_emb_base
        rotary = self.choice("attention_layer", layer).startswith("rope")
        mixed = attend(qkv, c.num_attention_heads, bias, base if rotary else None)
        return self.linear(mixed, f"bert.encoder.layers.{layer}.attn.Wo", c.attn_out_bias)

    def feed_forward(self, inner, layer):
        activation = ACTIVATIONS[self.config.hidden_act]
        if self.choice("mlp_layer", layer) == "mlp":
            inner = activation(inner)
        else:
            inner = activation(inner.chunk(2, -1)[0]) * inner.chunk(2, -1)[1]
        return self.linear(inner, f"bert.encoder.layers.{layer}.mlp.Wo", self.config.mlp_out_bias)

    def block(self, x, mask, layer):
        c, at = self.config, f"bert.encoder.layers.{layer}"
        kind, skips = self.choice("bert_layer", layer), c.skip_first_prenorm and layer == 0

        def attention(x):
            return self.attention(self.linear(x, f"{at}.attn.Wqkv", c.attn_qkv_bias), mask, layer)

        def feed_forward(x):
            return self.feed_forward(self.linear(x, f"{at}.mlp.Wi", c.mlp_in_bias), layer)

        if kind == "postnorm":
            x = self.norm(x + attention(x), f"{at}.attn_norm")
            return self.norm(x + feed_forward(x), f"{at}.mlp_norm")
        if kind == "prenorm":
            x = x + attention(x if skips else self.norm(x, f"{at}.attn_norm"))
            return x + feed_forward(self.norm(x, f"{at}.mlp_norm"))
        normed = x if skips else self.norm(x, f"{at}.norm")
        both = self.linear(normed, f"{at}.Wqkvff", c.attn_qkv_bias)
        qkv, inner = both.split([3 * c.hidden_size, 2 * c.intermediate_size], -1)
        return x + self.attention(qkv, mask, layer) + self.feed_forward(inner, layer)

    def encode(self, ids, mask, _types):
        c = self.config
        x = functional.embedding(ids, self.weight(self.WORDS), c.pad_token_id)
        if c.embedding_layer == "absolute_pos":
            x = x + self.weight("bert.embeddings.position_embeddings.weight")[: ids.shape[1]]
        x = self.norm(x, "bert.embeddings.norm") if c.embed_norm else x
        for layer in range(c.num_hidden_layers):
            x = self.block(x, mask, layer)
        return self.norm(x, "bert.final_norm") if c.final_norm else x

    def head(self, x, kind):
        act, bias, norm = (vars(self.config)[f"head_{kind}_{it}"] for it in ("act", "bias", "norm"))
        x = ACTIVATIONS[act](self.linear(x, "head.dense", bias))
        return self.norm(x, "head.norm") if norm else x

    def classify(self, x, mask):
        real = mask[..., None]
        pooled = {
            "cls": x[:, 0],
            "mean": (x * real).sum(1) / real.sum(1),
            "max": (x + forbid(real == 0)).amax(1),
        }[self.config.pooling_type]
        return self.linear(self.head(pooled, "class"), "classifier")

    def predict(self, x):
        bias = self.weight("decoder.bias") if self.config.decoder_bias else None
        return functional.linear(self.head(x, "pred"), self.weight(self.WORDS), bias)


def add_alibi(model):
    """To a BERT, RoBERTa or GPT-2 of `transformers`, whose position table then stays zero."""
    body = model.base_model
    is_causal = hasattr(body, "wpe")
    table = body.wpe if is_causal else body.embeddings.position_embeddings
    table.weight.requires_grad_(False).zero_()

    def replace_mask(_module, arguments, keywords):
        bias = alibi(model.config.num_attention_heads, keywords["attention_mask"])
        future = torch.ones(bias.shape[2:], dtype=torch.bool).triu(1)
        return arguments, keywords | {"attention_mask": bias + forbid(future & is_causal)}

    body.register_forward_pre_hook(replace_mask, with_kwargs=True)


class GatedOutput(torch.nn.Module):
    def __init__(self, config, gated_layer_bias=False, non_gated_layer_bias=False):
        super().__init__()
        hidden, inner = config.hidden_size, config.intermediate_size
        self.gated_layer = torch.nn.Linear(hidden, inner, gated_layer_bias)
        self.non_gated_layer = torch.nn.Linear(hidden, inner, non_gated_layer_bias)
        self.wo = torch.nn.Linear(inner, hidden)
        self.LayerNorm = torch.nn.LayerNorm(hidden, config.layer_norm_eps)

    def forward(self, x, residual):
        inner = functional.gelu(self.gated_layer(x)) * self.non_gated_layer(x)
        return self.LayerNorm(self.wo(inner) + residual)


def add_gates(model, **biases):
    """To a BERT of `transformers`."""
    for layer in model.bert.encoder.layer:
        layer.intermediate, layer.output = torch.nn.Identity(), GatedOutput(model.config, **biases)
