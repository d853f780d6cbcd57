"""Steps of DistributedDataParallel over NCCL, compared with the same steps in one process."""

import copy
import os

import torch
from torch import distributed, nn

assert torch.cuda.get_allocator_backend() == "millpond"
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
distributed.init_process_group("nccl")
torch.manual_seed(0)
alone = nn.Sequential(nn.Linear(512, 4096), nn.Tanh(), nn.Linear(4096, 8)).cuda()
together = nn.parallel.DistributedDataParallel(copy.deepcopy(alone), bucket_cap_mb=1)
optimizers = [torch.optim.SGD(model.parameters(), lr=0.01) for model in (alone, together)]
for _ in range(3):
    batches = torch.randn(distributed.get_world_size(), 16, 512, device="cuda")
    alone(batches).square().mean().backward()
    together(batches[distributed.get_rank()]).square().mean().backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
torch.testing.assert_close(list(together.parameters()), list(alone.parameters()))
distributed.destroy_process_group()
