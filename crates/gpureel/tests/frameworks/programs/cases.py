"""PyTorch on the CPU: python cases.py CASE [ARGUMENT]. A line that a test looks for ends in a comment with its name."""

import contextlib
import ctypes
import gc
import json
import os
import sys
import threading

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
torch.set_num_threads(1)


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, values):
        return values * 2

    @staticmethod
    def backward(context, gradient):
        return gradient.clamp(-9, 9) * 2  # own backward


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(16, 24), nn.GELU(), nn.Linear(24, 16))

    def forward(self, values):
        values = values + self.attention(values, values, values)[0]
        values = checkpoint(self.mlp, values, use_reentrant=False)
        return torch.sigmoid(Double.apply(values))  # sigmoid


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 16)
        self.layers = nn.ModuleList([Block(), Block()])
        self.head = nn.Linear(16, 50)

    def forward(self, tokens):
        values = self.embed(tokens)
        for layer in self.layers:
            values = layer(values)
        return self.head(nn.Tanh()(values))


def trainer(model):
    tokens, optimizer = torch.randint(0, 50, (3, 5)), torch.optim.AdamW(model.parameters(), foreach=True)

    def step():
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = nn.CrossEntropyLoss()(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        return loss

    return step


def training(profile=None):
    """Under PyTorch's own profiler, if a file is named for it."""
    options = {"record_shapes": True, "profile_memory": True, "with_stack": True}
    with torch.profiler.profile(**options) if profile else contextlib.nullcontext() as profiler:
        with torch.profiler.record_function("measured"):
            step = trainer(Model())
            losses = [step().item() for _ in range(6)]
            torch.cat([torch.ones(1, 2, 1, 2, 1, 2, 3), torch.zeros(2, 2, 1, 2, 1, 2, 3)]).to(torch.float8_e4m3fn)
    if profile:
        profiler.export_chrome_trace(profile)
    print(losses)


def flops(profile):
    """Prints what PyTorch counts for each operator. Its profiler's trace goes to a file."""
    from torch.utils.flop_counter import FlopCounterMode

    def run():
        images = torch.ones(2, 4, 17, 12, requires_grad=True)
        layers = nn.Sequential(
            nn.Conv2d(4, 6, 3, stride=(2, 1), padding=2, dilation=(1, 2), bias=False),
            nn.ConvTranspose2d(6, 2, 2, stride=2, bias=False),
        )
        (layers(images).flatten(2) @ torch.ones(2, 480, 3)).sum().backward()

    with FlopCounterMode(display=False) as counter:
        run()
    with torch.profiler.profile(record_shapes=True) as profiler, torch.profiler.record_function("measured"):
        run()
    profiler.export_chrome_trace(profile)
    print(json.dumps({str(name).replace(".", "::"): count for name, count in counter.flop_counts["Global"].items()}))


def compiled():
    model = torch.compile(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), backend="aot_eager", fullgraph=True)
    for _ in range(3):
        loss = model(torch.ones(2, 4)).sum()  # compiled
        loss.backward()
    print(loss.item(), dict(torch._dynamo.utils.counters["stats"]))


def tensors():
    """Prints what PyTorch itself says of each."""
    weights = torch.ones(6, 7)
    made = {
        "aten::mm": weights @ torch.ones(7, 9),  # product
        "aten::_to_copy": weights.to(torch.float8_e5m2),
        "aten::clone": weights.t().clone(),
        "aten::empty": torch.empty(2, 3, 4, 5, dtype=torch.bfloat16, memory_format=torch.channels_last),
        "aten::arange": torch.arange(11),
        "aten::gt": weights > 0,
        "aten::sum": weights.sum(),
        "aten::zeros": torch.zeros(3, dtype=torch.complex64),
    }

    def describe(it):
        return [it.data_ptr(), str(it.dtype), list(it.shape), None if it.is_contiguous() else it.stride()]

    with torch.profiler.record_function("all are live"):
        print(json.dumps({maker: describe(tensor) for maker, tensor in made.items()}))


def fp8():
    """Prints the value of each byte, in each type."""
    names = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]
    every_byte = torch.arange(256, dtype=torch.uint8)
    print(
        json.dumps(
            [[repr(value) for value in every_byte.view(getattr(torch, name)).double().tolist()] for name in names]
        )
    )


def leak():
    step, kept = trainer(Model()), []
    for _ in range(8):
        step()
        kept.append(torch.full((25000,), 1.0))  # leak
    with contextlib.suppress(RuntimeError):
        torch.empty(1 << 25, 1 << 25, dtype=torch.float16)  # too large


def threads():
    """Operators on other threads, in a fork child, and in a range that another thread ends."""
    opened = torch.profiler.record_function("handed over")
    opened.__enter__()

    def work():
        nn.Linear(3, 3)(torch.ones(3)).cos().sum().backward()

    for target in (work, lambda: opened.__exit__(None, None, None)):
        thread = threading.Thread(target=target)
        thread.start()
        thread.join()
    if os.fork() == 0:
        torch.ones(3).sinh()
        os._exit(0)
    assert os.wait()[1] == 0


def models():
    """Models that come and go, so that their addresses are used again."""
    for kind in [nn.Tanh, nn.Sigmoid] * 20:
        nn.Sequential(kind())(torch.ones(1))
        kind()(torch.ones(2))
        gc.collect(0)
    print(gc.isenabled())


def on_a_gpu(library):
    """Operators of the program's own that launch kernels, among many that do not."""
    steps = ctypes.CDLL(library)

    class Step(torch.autograd.Function):
        @staticmethod
        def forward(context, values):
            steps.step(ctypes.c_float(2))
            return values.clone()

        @staticmethod
        def backward(context, gradient):
            steps.step(ctypes.c_float(float("nan")))
            return gradient

    class Layer(nn.Module):
        def forward(self, values):
            return Step.apply(values.cos())  # step

    steps.result()
    with torch.profiler.record_function("training"):
        nn.Sequential(nn.ReLU(), Layer())(torch.ones(2, 3, requires_grad=True)).sum().backward()
    steps.result()


def views(library):
    """Views and conversions: first under PyTorch's own profiler, and then with a kernel in every operator that does any work."""
    from torch.utils._python_dispatch import TorchDispatchMode

    steps = ctypes.CDLL(library)

    class Launching(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            steps.step(ctypes.c_float(2))
            return operator(*arguments, **options or {})

    def work():
        torch.ones(2, 3, requires_grad=True).t()[0].to(torch.float64).sum().backward()  # views

    steps.result()
    with torch.profiler.profile() as profiler:
        work()
    print([event.name for event in profiler.events()])
    with Launching():
        work()
    steps.result()


globals()[sys.argv[1]](*sys.argv[2:])
