"""The core's own providers, registered as any plugin's are."""

from asradv_core.plugins.hookspecs import Provider, hookimpl


@hookimpl
def asradv_attacks() -> list[Provider]:
    return [
        Provider("fgsm", "asradv_core:FGSM", "one signed step (Goodfellow et al., 2015)"),
        Provider("bim", "asradv_core:BIM", "iterated FGSM (Kurakin et al., 2017)"),
        Provider("pgd", "asradv_core:PGD", "BIM from random starts (Madry et al., 2018)"),
        Provider("cw", "asradv_core:CarliniWagner", "shrinking bound (Carlini and Wagner, 2018)"),
        Provider("imperceptible", "asradv_core:Imperceptible", "masking, rooms (Qin et al., 2019)"),
        Provider("min-distortion", "asradv_core:MinDistortion", "ours: the quietest success"),
        Provider("max-error", "asradv_core:MaxError", "ours: the most words lost in a budget"),
        Provider("universal", "asradv_core:Universal", "ours: one perturbation for many clips"),
        Provider("kenansville", "asradv_core:Kenansville", "no gradient (Abdullah et al., 2021)"),
        Provider("noise", "asradv_core:WhiteNoise", "white noise, as a baseline"),
    ]


@hookimpl
def asradv_channels() -> list[Provider]:
    return [
        Provider("reverb", "asradv_core:Reverb", "a random room: reverb:shoebox"),
        Provider("noise", "asradv_core:Noise", "white noise at an SNR: noise:30"),
        Provider("smoothing", "asradv_core:Smoothing", "a defence: smoothing:15,votes=8"),
        Provider("gain", "asradv_core:Gain", "a random level, in dB either way: gain:6"),
        Provider("shift", "asradv_core:Shift", "a random delay, in ms either way: shift:10"),
        Provider("bandpass", "asradv_core:BandPass", "in Hz: bandpass:300,high=3400"),
        Provider("resample", "asradv_core:Resample", "there and back: resample:8000"),
        Provider("quantize", "asradv_core:Quantize", "fewer bits: quantize:8"),
        Provider("mp3", "asradv_core:MP3", "in kbit/s: mp3:64"),
        Provider("opus", "asradv_core:Opus", "in kbit/s: opus:24"),
        Provider("aac", "asradv_core:AAC", "in kbit/s: aac:64"),
        Provider("telephone", "asradv_core:Telephone", "G.711: telephone:mu or telephone:a"),
    ]


@hookimpl
def asradv_backends() -> list[Provider]:
    return [Provider("toy", "asradv_core.testing.toy:load", "a tiny tone recognizer, for tests")]
