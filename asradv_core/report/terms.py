"""What each column is called, and what its words mean to a newcomer."""

from collections.abc import Iterable

HEADINGS = {
    "budget_db": "budget (dB)",
    "utterances": "clips",
    "words_lost": "words lost",
    "wer": "WER",
    "capped_wer": "capped WER",
    "substitutions": "substituted",
    "deletions": "deleted",
    "insertions": "inserted",
    "target_wer": "WER to target",
    "target_success": "target reached",
    "success_delayed": "success after 1 ms delay",
    "success_padded": "success after added silence",
    "channel_success": "success in channel",
    "snr_db": "median SNR (dB)",
    "segmental_snr_db": "median segmental SNR (dB)",
    "stoi": "median STOI",
    "already_met": "goal already met",
    "left_out": "left out",
    "counted_by": "counted by",
    "words_lost_difference": "difference in words lost",
    "wer_difference": "difference in WER",
}

NOISE, SCRAMBLED, WORST = "white noise", "scrambled", "worst of the attacks"

_EDITS = "Substituted, deleted, inserted", "the three kinds of error, which add up to the WER"
_TERMS = {
    "source": ("Source", "the model that was attacked to make the audio"),
    "budget_db": (
        "Budget",
        "the lowest SNR that an attack may reach. The signal-to-noise ratio (SNR) says how far the "
        "added sound lies below the speech: at 40 dB it has a hundredth of its amplitude",
    ),
    "words_lost": (
        "Words lost",
        "the share of the true words that the transcript does not keep in order. Added words "
        "cannot raise it",
    ),
    "wer": (
        "WER",
        "the word error rate: substituted, deleted and inserted words for each true word. It can "
        "pass 100%",
    ),
    "capped_wer": ("Capped WER", "the same, with no more errors in a clip than it has words"),
    "substitutions": _EDITS,
    "target_wer": ("WER to target", "the WER against the text that the attack aimed at"),
    "target_success": ("Target reached", "some example within the budget gave exactly that text"),
    "success": (
        "Success",
        "the transcript is exactly the target. With no target, it has more errors than that of the "
        "clean clip, or loses the share of words that was asked",
    ),
    "success_padded": ("Added silence", "a quarter of a second at the end of the example"),
    "channel_success": (
        "Channel",
        "the rooms, noise or codec that the example was made to survive",
    ),
    "snr_db": (
        "SNR",
        "the signal-to-noise ratio: how far the added sound lies below the speech. Higher is "
        "quieter, and 40 dB is a hundredth of the speech's amplitude",
    ),
    "segmental_snr_db": (
        "Segmental SNR",
        "the mean SNR of 20 ms frames, which is low if the added sound is loud in pauses",
    ),
    "stoi": ("STOI", "a prediction of how well a listener understands it; 1 is as well as clean"),
    "already_met": ("Goal already met", "clips that needed no attack, and are left out of success"),
    "words_lost_difference": (
        "Difference",
        "the first minus the second, in points, on the same clips. If its interval holds 0, these "
        "clips cannot tell the two apart",
    ),
    "peak_db": ("Peak", "the added sound's largest sample against the speech's; lower is quieter"),
    "l_theta": (
        "l_theta",
        "how far the added sound exceeds the masking threshold, below which the speech hides it "
        "from the ear; 0 is inaudible by that model",
    ),
    "passes": ("Passes", "how often the attack ran the model forward and backward"),
}
_IN_CELLS = {
    "max-error": ("max-error", "asradv's attack that loses the most words within a budget"),
    "min-distortion": ("min-distortion", "asradv's search for the quietest success"),
    "pgd": ("pgd", "projected gradient descent, the usual attack in papers"),
    "fgsm": ("fgsm", "a single step along the gradient, which a sound attack should beat"),
    "kenansville": ("kenansville", "a check that removes faint frequencies, and uses no gradient"),
    NOISE: ("White noise", "a control: random noise as loud as the attack"),
    SCRAMBLED: (
        "Scrambled",
        "a fairer control: the attack's own added sound with its phases randomised, so as loud and "
        "of the same spectrum",
    ),
    WORST: ("Worst of the attacks", "for each clip, the most harmful example within the budget"),
    "not adaptive": (
        "Not adaptive",
        "the attack did not know of the model's defence, so this figure may flatter it",
    ),
    " behind ": ("Behind", "the audio passes through that defence before the model hears it"),
}


def glossary(columns: Iterable[str], text: str = "") -> list[tuple[str, str]]:
    """The terms of those columns, and any that the text uses."""
    named = set(columns)
    used = [term for key, term in _IN_CELLS.items() if key in text]
    return [term for key, term in _TERMS.items() if key in named] + used
