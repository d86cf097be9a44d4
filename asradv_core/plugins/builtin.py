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
        Provider("max-error", "asradv_core:MaxError", "ours: the most errors within a budget"),
    ]


@hookimpl
def asradv_backends() -> list[Provider]:
    return [Provider("toy", "asradv_core.testing.toy:load", "a tiny tone recognizer, for tests")]
