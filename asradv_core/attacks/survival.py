"""Judging an example through a channel, on draws that no attack sees."""

from collections.abc import Sequence
from typing import Any

import torch

from asradv_core.audio.batch import to_batch
from asradv_core.audio.clip import Audio
from asradv_core.channels.base import Channel, Draw, as_channel
from asradv_core.errors import SettingError
from asradv_core.models.batching import plan_batches
from asradv_core.models.contracts import Transcriber, device_of
from asradv_core.models.use import transcribe
from asradv_core.runs.example import Example, Survival
from asradv_core.settings import COUNT, whole
from asradv_core.text.edits import wer


def through_channel(
    model: Transcriber, example: Example, channel: Any, *, draws: int = 100, seed: int = 0
) -> Survival:
    """How often an example still meets its goal behind a channel, which may be a new one.

    Args:
        model: the one that listens; it need only transcribe.
        example: from a `Result`.
        channel: a `Channel`, a spec such as "reverb:shoebox", or a list of those.
        draws: the most outcomes of a random channel to try. No attack has seen them.
        seed: which outcomes.

    Returns:
        A `Survival`, with the rate of success and its interval.
    """
    COUNT.enforce("draws", draws)
    whole(0).enforce("seed", seed)
    if (whole_channel := as_channel(channel)) is None:
        raise SettingError("the channel is empty; give one such as 'reverb:shoebox'")
    return survival([model], example, whole_channel, draws, seed)


def survival(
    models: Sequence[Transcriber],
    example: Example,
    channel: Channel,
    most: int,
    seed: int,
) -> Survival:
    goal = example.goal
    count = int(min(most, channel.outcomes(example.audio.sample_rate)))
    dry = [transcribe(model, example.clean)[0] for model in models]
    device = device_of(models[0])
    successes, heard = 0, []
    for numbers in plan_batches([example.audio.seconds] * count, device):
        draws = [Draw("judge", seed, number) for number in numbers]
        texts = _heard(models, example.audio, channel, draws)
        anyway = texts if goal.targeted else _heard(models, example.clean, channel, draws)
        successes += sum(
            all(map(goal.is_met, t, dry, a)) for t, a in zip(texts, anyway, strict=True)
        )
        heard += [by_model[0] for by_model in texts]
    truth = dry[0] if example.reference is None else example.reference
    return Survival(successes, count, wer([truth] * count, heard, goal.normalizer), heard[0])


def _heard(
    models: Sequence[Transcriber], clip: Audio, channel: Channel, draws: Sequence[Draw]
) -> list[tuple[str, ...]]:
    """[draw][model]"""
    with torch.no_grad():
        batch = to_batch([clip] * len(draws), torch.device("cpu"))
        passed = channel.apply(*batch, clip.sample_rate, draws).clamp(-1, 1)
    clips = [Audio(row.numpy(), clip.sample_rate) for row in passed]
    return list(zip(*(transcribe(model, clips) for model in models), strict=True))
