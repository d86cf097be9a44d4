import torch

from asradv_core import CharacterVocabulary, CTCBackend, evaluating, row_by_row

LABELS = "_ abcdefghijklmnopqrstuvwxyz'"


def network():
    return torch.nn.Sequential(torch.nn.Linear(201, 128), torch.nn.GELU(), torch.nn.Linear(128, 29))


class MyBackend(CTCBackend):
    sample_rate = 16000
    vocabulary = CharacterVocabulary(LABELS, blank=0)

    def __init__(self, source, *, device):
        self.name = f"mine:{source}"
        self.module = network().to(device)
        self.module.load_state_dict(torch.load(source, map_location=device, weights_only=True))

    def emissions(self, waveforms, lengths):
        with evaluating(self.module):
            return row_by_row(self.logits, waveforms, lengths)

    def logits(self, row):
        window = torch.hann_window(400, device=row.device)
        cells = torch.stft(row, 400, 320, window=window, return_complex=True)
        # Not abs(): a square root has no gradient at zero.
        power = cells.real**2 + cells.imag**2
        return self.module((power + 1e-6).log().mT)
