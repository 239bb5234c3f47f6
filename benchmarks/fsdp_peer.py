"""The peer of `model.shard`: PyTorch's FSDP2 on CPUs, under torchrun, with recipe.yaml's update.

Each block of a causal model is a group, and the rest stays gathered. The rows are random tokens of
one length, so nothing is padded. Rank 0 writes each step's duration as JSON.
"""

import argparse
import json
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForCausalLM


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--batch", type=int, required=True, help="the global batch size")
    parser.add_argument("--length", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    args = parser.parse_args()
    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32", use_cache=False)
    for block in model.model.layers:
        fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)
    model.train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    seconds = []
    for _ in range(args.steps):
        began = time.perf_counter()
        ids = torch.randint(256, (args.batch // dist.get_world_size(), args.length))
        model(input_ids=ids, labels=ids).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - began)
    if dist.get_rank() == 0:
        args.output.write_text(json.dumps({"step_seconds": seconds}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
