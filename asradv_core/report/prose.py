"""An attack's stored settings, in words that a paper could use."""

from collections.abc import Mapping
from typing import Any

_NAMES = {
    "fgsm": "FGSM",
    "bim": "BIM",
    "pgd": "PGD",
    "cw": "the Carlini-Wagner attack",
    "imperceptible": "the imperceptible attack",
    "min-distortion": "asradv's minimum-distortion attack",
    "max-error": "asradv's maximum-error attack",
    "universal": "a universal perturbation",
    "kenansville": "Kenansville",
    "noise": "white noise",
}
_CHANNELS = {
    "Noise": "white noise at {snr_db} dB SNR",
    "Smoothing": "white noise at {snr_db} dB SNR",
    "Gain": "a random gain of up to {db} dB",
    "Shift": "a random shift of up to {ms} ms",
    "Resample": "resampling to {rate} Hz",
    "Quantize": "rounding to {bits} bits",
    **{name: name + " coding at {kbps} kbit/s" for name in ("MP3", "AAC", "Opus")},
    "Telephone": "a telephone line",
    "Function": "a custom filter",
    "Shoebox": "simulated rectangular rooms",
    "Varied": "simulated rooms of varied size, absorption and transducers",
    "Recorded": "measured rooms",
}
_PHRASES = {
    "epsilon": "a bound of {}",
    "alpha": "a first penalty weight of {}",
    "num_iter": "{} steps",
    "learning_rate": "a step size of {}",
    "db_bound": "a first bound of {} dB under the peak",
    "c": "a weight of {} on the loss",
    "decrease_factor_eps": "a bound that shrinks by a factor of {}",
    "check_every": "a check every {} steps",
    "loss": "the loss {}",
    "measure": "the {} level as its measure",
    "restarts": "{} starts",
    "draws": "{} draws a step",
    "test_draws": "{} unseen draws to judge it",
    "success_rate": "a success rate of {} as its aim",
    "words_lost": "the aim of losing a share of {} of the words",
    "local": "every 20 ms frame held to the budget",
    "early_stop": "a stop at the first success",
    "span": "changes only between seconds {}",
    "seconds": "a period of {} s",
    "prefix": "{} s placed before the speech (Raina et al., 2024)",
}
_STATED_ELSEWHERE = ("type", "bits", "snr_db", "norm", "rooms", "channel", "mode", "perturbation")
_ONLY_WITH_A_CHANNEL = ("test_draws", "success_rate")
_UNREMARKABLE = {"draws": 1, "restarts": 1, "loss": "ctc", "kappa": 0, "test_draws": 0}
_STAGES_NOT_RUN = {
    "imperceptible": ("r1", "r2", "ir1", "ir2"),
    "robust": ("stage1", "stage2", "ir1", "ir2"),
    "imperceptible_robust": ("stage1", "stage2"),
}


def attack_in_words(condition: Mapping[str, Any]) -> str:
    """Without its budget."""
    name, settings = condition["attack"], dict(condition["settings"])
    citation = (condition["citation"] or "").removeprefix("asradv's own").lstrip(", ")
    words = [_NAMES.get(name, f"the {name} attack"), citation and f"({citation})"]
    words.append("toward the target" * condition["targeted"])
    words.append("on the model without its defence" * (condition["role"] == "bare"))
    if "norm" in settings and name not in ("noise", "kenansville"):
        norm = "-infinity" if settings["norm"] == "inf" else _value(settings["norm"])
        words.append(f"in an L{norm} ball")
    passed = [settings.get("rooms"), settings.get("channel")]
    words.append(
        "through " + ", then ".join(map(_channel, filter(None, passed))) if any(passed) else ""
    )
    hidden = [*_STATED_ELSEWHERE, *_STAGES_NOT_RUN.get(settings.get("mode", ""), ())]
    hidden += () if any(passed) else _ONLY_WITH_A_CHANNEL
    steps = _steps(name, settings)
    details = listed([*steps, *_phrases({k: v for k, v in settings.items() if k not in hidden})])
    return " ".join(filter(None, words)) + f", with {details}" * bool(details)


def listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _steps(name: str, settings: dict[str, Any]) -> list[str]:
    """It takes the settings that it states out of `settings`."""
    if name == "fgsm":
        return ["one step of the whole radius"]
    if name in ("bim", "pgd"):
        count, size = settings.pop("num_iter"), settings.pop("alpha")
        share = 0.1 if name == "bim" else 2.5 / count
        start = "a random start" if settings.pop("random_start", False) else "the clean clip"
        length = f"{size:.3g}" if size else f"{share:.3g} times the radius"
        return [f"{count} steps of {length} from {start}"]
    if name in ("max-error", "min-distortion", "universal"):
        count = settings.pop("num_iter")
        passes = f"at most {count} passes a clip" if count else "its default number of passes"
        return [passes, "step sizes that fall on its own schedule"]
    return []


def _phrases(settings: Mapping[str, Any]) -> list[str]:
    return [
        _PHRASES.get(name, name.replace("_", " ") + " {}" * (value is not True)).format(
            _value(value)
        )
        for name, value in settings.items()
        if value is not None
        and value is not False
        and _UNREMARKABLE.get(name, name) != value
        and name != "type"
    ]


def _channel(channel: Any) -> str:
    if not isinstance(channel, dict):
        return str(channel)
    if channel["type"] == "Series":
        return ", then ".join(map(_channel, channel["channels"]))
    if channel["type"] == "Reverb":
        return _channel(channel["rooms"])
    values = {name: _value(value) for name, value in channel.items()}
    try:
        return _CHANNELS[channel["type"]].format(**values)
    except KeyError:
        return f"a {channel['type']} channel {_value(channel)}".strip()


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"({details})" if (details := listed(_phrases(value))) else ""
    if isinstance(value, list):
        return listed(list(map(_value, value)))
    if isinstance(value, str):
        return "given by the user" if "<" in value else {"snr": "SNR"}.get(value, value)
    return f"{value:.4g}" if isinstance(value, float) else str(value)
