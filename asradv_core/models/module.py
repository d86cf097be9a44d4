"""A CTC model from a torch module, with no plugin."""

from collections.abc import Callable

from torch import Tensor, nn

from asradv_core.errors import BackendError
from asradv_core.models.ctc import CTCBackend, Emissions
from asradv_core.settings import COUNT
from asradv_core.tensors import evaluating, pad, unpad, unwrapped
from asradv_core.text.vocabulary import Vocabulary
from asradv_core.toolkit.shaping import Branches, Shaping


def row_by_row(
    forward: Callable[[Tensor], Tensor], waveforms: Tensor, lengths: Tensor
) -> Emissions:
    """Run a CTC model on each row of a batch alone, so that no row sees any padding.

    Args:
        forward: from (1, samples) to (1, frames, tokens).
        waveforms: a zero-padded (rows, samples) batch.
        lengths: the samples of each row.

    Returns:
        The rows' logits, padded again, with their counts of frames.
    """
    return Emissions(*pad([forward(row[None])[0] for row in unpad(waveforms, lengths)]))


class ModuleBackend(CTCBackend):
    """Any torch module from (rows, samples) to (rows, frames, tokens), as a CTC model.

    Its front end must be torch code. It is used where it is, and left as it was.

    Args:
        module: gives logits or log-probabilities.
        vocabulary: the labels of those logits.
        sample_rate: of the audio that it takes, in Hz.
        batched: by default each row goes through alone, which is right for every model. If true,
            the module is called as `module(waveforms, lengths)`, returns `(logits, frame_counts)`,
            and must itself keep a row independent of its padding.
        name: for tables; by default the module's class.
        branches: the names of the submodules whose output is added to a skip path, such as
            `["layers.*.attention", "layers.*.feed_forward"]`, or a gain for each name. Our own
            attacks damp the gradient through them, which makes them far stronger on a deep model.
    """

    module: nn.Module

    def __init__(
        self,
        module: nn.Module,
        vocabulary: Vocabulary,
        sample_rate: int,
        *,
        batched: bool = False,
        name: str | None = None,
        branches: Branches = (),
    ) -> None:
        COUNT.enforce("sample_rate", sample_rate)
        if not isinstance(vocabulary, Vocabulary):
            raise BackendError(
                "vocabulary must be a Vocabulary: CharacterVocabulary(labels, blank)"
            )
        module = unwrapped(module)
        self.module, self.vocabulary, self.sample_rate = module, vocabulary, sample_rate
        self.name = name or type(module).__name__
        self._batched = batched
        if branches:
            self.shaping = Shaping(branches)
            self.shaping.hooks(module)

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        weight = next(self.module.parameters(), waveforms)
        waveforms = waveforms.to(weight.dtype) if weight.is_floating_point() else waveforms
        with evaluating(self.module):
            if self._batched:
                return Emissions(*self.module(waveforms, lengths))
            return row_by_row(self._one_row, waveforms, lengths)

    def _one_row(self, row: Tensor) -> Tensor:
        logits = self.module(row)
        if not isinstance(logits, Tensor) or logits.ndim != 3 or len(logits) != 1:
            got = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise BackendError(f"{self.name} must return (1, frames, tokens) logits, not {got}")
        return logits
