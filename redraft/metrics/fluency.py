"""A soft label for open text, where no answer is right or wrong."""

from collections.abc import Sequence

from redraft.metrics.gen_ppl import GenerativePerplexity
from redraft.metrics.tokens import repeats

# The perplexity that earns half a point: about that of everyday prose under GPT-2.
REFERENCE_PERPLEXITY = 50.0
FULL_LENGTH = 16


def fluency(metric: GenerativePerplexity, texts: Sequence[str]) -> list[float]:
    """50 / (50 + PPL) * (1 - r)^4 * min(1, n / 16), for a text of n tokens.

    r is its share of repeated bigrams. Perplexity alone would pay most for a loop or a stub.
    """
    nats, counts = metric.statistics(texts).T
    scores = REFERENCE_PERPLEXITY / (REFERENCE_PERPLEXITY + (nats / counts.clamp(min=1)).exp())
    repeated = [repeats(metric.scorer.encode(text), 2) for text in texts]
    variety = scores.new_tensor([1 - again / max(total, 1) for again, total in repeated])
    return (scores * variety**4 * (counts / FULL_LENGTH).clamp(max=1)).tolist()
