"""Drive the authors' PyTorch code, as sktime ships it. Forecasting never imports this module."""

from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from core.arrays import Array, Times
from core.bars import Bars
from core.errors import BarcastError
from core.extras import install_command
from core.kronos.prices import COLUMNS
from core.kronos.tokenizer import Tokens
from core.kronos.tracing import Stages

try:
    import einops  # noqa: F401  # sktime would put a mock in the place of a missing one
    import torch
    from sktime.libs import kronos
except ImportError as error:
    raise BarcastError(
        f"The PyTorch reference is not installed ({error}). Run: {install_command('reference')}"
    ) from error


class Reference:
    def __init__(self, model_folder: Path, tokenizer_folder: Path) -> None:
        try:
            with redirect_stdout(None):  # the hub library announces each folder there
                self.model = kronos.Kronos.from_pretrained(model_folder).eval()
                self.tokenizer = kronos.KronosTokenizer.from_pretrained(tokenizer_folder).eval()
        except (TypeError, ValueError, AssertionError, RuntimeError) as error:
            raise BarcastError(
                f"The PyTorch reference cannot load this checkpoint: {error}. It needs every published key of "
                "config.json, also those that only steer training."
            ) from error

    def predictor(self, context: int) -> Any:
        return kronos.KronosPredictor(self.model, self.tokenizer, device="cpu", max_context=context)

    @torch.no_grad()
    def follow(self, bars: Bars, times: Times, context: int, history: Tokens, future: Tokens) -> Stages:
        """Return the stages of a forecast that is made to choose the given tokens.

        Left to choose, it could part from ours at a near tie, and nothing after that could be compared.
        """
        coarse, fine = (torch.tensor(np.concatenate(pair))[None] for pair in zip(history, future, strict=True))
        # `decode(half=True)` splits the bits evenly, which is wrong where the two tokens differ in size.
        index = coarse + (fine << self.tokenizer.s1_bits)
        inputs = []

        def generate(x: Array, x_stamp: Array, y_stamp: Array, *_: object) -> Array:
            inputs.extend([torch.tensor(x), torch.tensor(np.concatenate([x_stamp, y_stamp], axis=1))])
            return self.tokenizer.decode(index[:, -context:]).numpy()[:, -len(times) :]

        predictor = self.predictor(context)
        predictor.generate = generate
        forecast = predictor.predict(*frames(bars, times), len(times))
        normalised, stamps = inputs

        coarse_logits, fine_logits = [], []
        for now in range(len(bars), len(bars) + len(times)):
            window = slice(max(0, now - context), now)
            logits, hidden = self.model.decode_s1(coarse[:, window], fine[:, window], stamps[:, window])
            coarse_logits.append(logits[0, -1].numpy())
            fine_logits.append(self.model.decode_s2(hidden, coarse[:, now : now + 1])[0, -1].numpy())

        latent, tokens = self._encode(normalised)
        return Stages(
            normalised=normalised[0].numpy(),
            stamps=stamps[0].numpy(),
            latent=latent,
            history=tokens,
            reconstruction=self.tokenizer.decode(index[:, : len(bars)])[0].numpy(),
            coarse_logits=np.stack(coarse_logits),
            fine_logits=np.stack(fine_logits),
            future=future,
            forecast=forecast.to_numpy(),
        )

    def _encode(self, normalised: Any) -> tuple[Array, Tokens]:
        latents = []
        with self.tokenizer.tokenizer.bsq.register_forward_pre_hook(lambda _, given: latents.append(given[0])):
            coarse, fine = self.tokenizer.encode(normalised, half=True)
        return latents[0][0].numpy(), Tokens(coarse[0].numpy(), fine[0].numpy())


def frames(bars: Bars, times: Times) -> tuple[pd.DataFrame, Any, Any]:
    """Return the first three arguments of the reference's `predict`."""
    columns = {name: column for name in COLUMNS if (column := getattr(bars, name)) is not None}
    return pd.DataFrame(columns), pd.Series(bars.time), pd.Series(times)
