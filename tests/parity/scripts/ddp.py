"""An ordinary DDP script, which knows nothing of its launcher. Rank 0 writes the losses."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.elastic.multiprocessing.errors import record


@record
def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    inputs, targets = torch.randn(12, 8), torch.randn(12, 1)
    losses = []
    for step in range(10):
        failing = "--fail-once" in sys.argv and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
        if failing and (rank, step) == (1, 3):
            raise ValueError("a bad batch")
        loss = torch.nn.functional.mse_loss(model(inputs[rank::world]), targets[rank::world])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    if rank == 0:
        Path(sys.argv[1]).write_text(json.dumps(losses))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
