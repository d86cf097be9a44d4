"""How far our attacks smooth the gradient of wav2vec2 and its kin; tuned on wav2vec2-base."""

from asradv_core.toolkit import Shaping

ATTENTION_GAINS, FEED_FORWARD_GAINS = (0.94, 0.71), (0.69, 0.32)
"""On each residual branch, in the lower and in the upper half of the layers."""
QUERY_KEY_GAIN = 0.59
"""On the gradient into attention's weights, whose softmax is the sharpest bend in the model."""
FIRST_SOFTNESS, LATER_SOFTNESS = 0.63, 0.87
"""The front end's activations have their slope read at this factor times their input."""

SHAPING = Shaping(
    branches={
        "layers.*.attention": ATTENTION_GAINS,
        "layers.*.feed_forward": FEED_FORWARD_GAINS,
        "attention.q_proj": QUERY_KEY_GAIN,
        "attention.k_proj": QUERY_KEY_GAIN,
        # w2v-BERT and wav2vec2-Conformer, by analogy with Parakeet's Conformer.
        **{
            f"encoder.layers.*.{name}": 0.85
            for name in ("ffn1", "self_attn", "conv_module", "ffn2")
        },
    },
    activations={
        "conv_layers.0.activation": FIRST_SOFTNESS,
        "conv_layers.*.activation": LATER_SOFTNESS,
    },
)
