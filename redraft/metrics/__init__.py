"""torchmetrics classes with summed states. They work in any Lightning project."""

from redraft.metrics.accuracy import Accuracy
from redraft.metrics.base import Summed
from redraft.metrics.bleu import Bleu
from redraft.metrics.gen_ppl import GenerativePerplexity
from redraft.metrics.judge import Judge
from redraft.metrics.references import Errors, Gleu
from redraft.metrics.self_scores import SelfAccuracy, SelfPerplexity
from redraft.metrics.similarity import Similarity
from redraft.metrics.tokens import ChangedTokens, Entropy, Repetition

__all__ = [
    "Accuracy",
    "Bleu",
    "ChangedTokens",
    "Entropy",
    "Errors",
    "GenerativePerplexity",
    "Gleu",
    "Judge",
    "Repetition",
    "SelfAccuracy",
    "SelfPerplexity",
    "Similarity",
    "Summed",
]
