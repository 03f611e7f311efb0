"""The benchmark's networks in PyTorch. They read and write ready-made channels, with no geometry."""

import time
from functools import partial
from typing import Any

import torch
from cases import BATCH, Case, timed_warm
from torch import nn


class Network(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case, self.ancestors, size = case, case.ancestors, case.joint_size
        embedding = [nn.Dropout(0.1), nn.Linear(case.channels, 256), nn.ReLU()]
        self.embed = nn.Sequential(*embedding) if case.teacher_forced else nn.Identity()
        self.lstm = nn.LSTM(256 if case.teacher_forced else case.channels, case.units, batch_first=True)
        self.lstm.bias_hh_l0.requires_grad_(False)  # Keras has one bias.
        # For single frames the cell is faster than the layer. They share their weights.
        self.cell = nn.LSTMCell(self.lstm.input_size, case.units)
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
            setattr(self.cell, name, getattr(self.lstm, f"{name}_l0"))
        self.joints = nn.ModuleList(
            nn.Sequential(nn.Linear(case.units + size * len(above), 64), nn.ReLU(), nn.Linear(64, size))
            for above in self.ancestors
        )

    def head(self, context: torch.Tensor) -> torch.Tensor:
        outputs: list[torch.Tensor] = []
        for network, above in zip(self.joints, self.ancestors):
            outputs.append(network(torch.cat([context, *(outputs[k] for k in above)], dim=-1)))
        return torch.cat(outputs, dim=-1)

    def forward(self, poses: torch.Tensor) -> torch.Tensor:
        features, (h, c) = self.lstm(self.embed(poses))
        if self.training and self.case.teacher_forced:
            return poses + self.head(features)
        state = h[0], c[0]
        future = [poses[:, -1] + self.head(state[0])]
        for _ in range(self.case.spec.horizon - 1):
            state = self.cell(self.embed(future[-1]), state)
            future.append(future[-1] + self.head(state[0]))
        return torch.stack(future, dim=1)


def measure(case: Case, precision: str, compiled: bool) -> dict[str, Any]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # TF32 on a GPU, as XLA uses.
    autocast = partial(torch.autocast, device, torch.bfloat16, enabled=precision != "float32")
    model = Network(case).to(device)
    if compiled:  # PyTorch's compiler leaves `nn.LSTM` as it is, and the head is nearly all the rest.
        model.head = torch.compile(model.head, dynamic=False)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, fused=True)
    windows, seed_frames = case.random(BATCH, case.channels), case.spec.seed_frames
    batch = torch.from_numpy(windows).to(device)
    inputs, targets = (
        (batch[:, :-1], batch[:, 1:]) if case.teacher_forced else (batch[:, :seed_frames], batch[:, seed_frames:])
    )

    def step() -> float:
        optimizer.zero_grad()
        with autocast():
            errors = model(inputs) - targets
        loss = errors.unflatten(-1, (-1, case.joint_size)).norm(dim=-1).sum(dim=-1).mean()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        return loss.item()

    def forecast(network: nn.Module, size: int) -> Any:
        with torch.inference_mode(), autocast():
            return network(torch.from_numpy(windows[:size, :seed_frames]).to(device)).cpu().numpy()

    step()
    result = {"parameters": sum(w.numel() for w in weights), "first_step_at": time.time(), "step": timed_warm(step, 3)}
    model.eval()
    result |= {f"forecast_{size}": timed_warm(partial(forecast, model, size)) for size in (1, BATCH)}
    if device == "cpu" and not compiled:
        in_int8 = torch.ao.quantization.quantize_dynamic(model, {nn.LSTM, nn.LSTMCell, nn.Linear}, torch.qint8)
        result["int8_1"] = timed_warm(partial(forecast, in_int8, 1))
    return result
