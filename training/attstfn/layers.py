"""The parts of sections 3.3-3.5. Sequences are step × sample × channel, so that a shift in time copies one block."""

import torch
from torch import Tensor, nn
from torch.nn import functional

DILATIONS = (1, 2, 4, 8, 16)
_MAPS, _KERNEL = 6, 3


class SpatialModule(nn.Module):
    """Two areas → linear → six maps → convolution → ReLU. For 16 steps the linear layer has the paper's 108 units."""

    def __init__(self, steps: int, channels: int) -> None:
        super().__init__()
        self.spread = nn.Linear(2, _MAPS * (steps + _KERNEL - 1))
        self.convolution = nn.Linear(_MAPS * _KERNEL, channels)  # over windows: Conv1d is slower at this size

    def forward(self, areas: Tensor) -> Tensor:
        windows = self.spread(areas).unflatten(1, (_MAPS, -1)).unfold(2, _KERNEL, 1)
        return self.convolution(windows.permute(2, 0, 1, 3).flatten(2)).relu()


class CausalConvolutions(nn.Module):
    """Weight-normed filters of kernel 2. They share three parameters, which spares the optimiser dozens."""

    def __init__(self, count: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.direction = nn.Parameter(torch.randn(count, outputs, 2 * inputs) / (2 * inputs) ** 0.5)
        self.length = nn.Parameter(torch.full((count, outputs, 1), 0.6))
        self.bias = nn.Parameter(torch.zeros(count, outputs))

    def forward(self) -> list[tuple[Tensor, Tensor]]:
        weights = self.direction * (self.length / self.direction.norm(dim=2, keepdim=True))
        return list(zip(weights.unbind(), self.bias.unbind(), strict=True))


def causal_convolution(x: Tensor, dilation: int, weight: Tensor, bias: Tensor) -> Tensor:
    """Equations 3 and 4 at kernel 2: step t sees steps t − dilation and t, with zeros before the first."""
    earlier = functional.pad(x, (0, 0, 0, 0, dilation, -dilation))
    return functional.linear(torch.cat([earlier, x], dim=2), weight, bias)


class TemporalConvolution(nn.Module):
    """Five residual levels of two causal convolutions each. Ours: kernel 2 and dilations of 1 to 16."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.first = CausalConvolutions(1, inputs, channels)
        self.others = CausalConvolutions(2 * len(DILATIONS) - 1, channels, channels)
        self.shortcut = nn.Linear(inputs, channels)

    def forward(self, x: Tensor) -> Tensor:
        filters = iter(self.first() + self.others())
        for level, dilation in enumerate(DILATIONS):
            inner = causal_convolution(x, dilation, *next(filters)).relu_()
            inner = causal_convolution(inner, dilation, *next(filters)).relu_()
            x = (inner + (x if level else self.shortcut(x))).relu_()
        return x


class Recurrent(nn.Module):
    def __init__(self, cell: type[nn.LSTM | nn.GRU], inputs: int, channels: int) -> None:
        super().__init__()
        self.cell = cell(inputs, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.cell(x)[0]


class EncoderDecoder(nn.Module):
    """An RNN presses the sequence into one vector, which starts an LSTM and is its input for the one label."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.RNN(inputs, channels), nn.LSTM(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        code = self.encoder(x)[1]
        return self.decoder(code, (code, torch.zeros_like(code)))[0]


class AttentionPooling(nn.Module):
    """A mean over the steps, weighted by how well each answers tanh(linear(area of the target end))."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Linear(1, channels)

    def forward(self, steps: Tensor, area: Tensor) -> Tensor:
        weights = (steps * self.query(area).tanh()).sum(dim=2, keepdim=True).softmax(dim=0)
        return (weights * steps).sum(dim=0)
