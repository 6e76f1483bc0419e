import pytest
import torch
from safetensors.torch import load_file
from support import GOLDEN, Scripted, denoised, script, state_of

from redraft.decoding.ancestral import Ancestral, reverse_step
from redraft.diffusion.elbo import negative_elbo
from redraft.diffusion.noise import Noise
from redraft.diffusion.sampling import Streams, categorical, log_odds

EXPECTED = load_file(GOLDEN / "gidd" / "expected.safetensors")


def test_streams_are_uniform_and_independent():
    streams = Streams.of(0, range(400))
    a, b = streams.uniform(500, "a"), streams.uniform(500, "b")
    assert (a.histc(20, 0, 1) / 10_000 - 1).abs().max() < 0.04
    for x, y in ((a, b), (a[1:], a[:-1]), (a[:, 1:], a[:, :-1])):
        assert torch.corrcoef(torch.stack([x.flatten(), y.flatten()]))[0, 1].abs() < 0.01
    assert torch.equal(Streams.of(0, [7]).uniform(9, "a")[0], a[7, :9])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_tail_is_drawn_as_often_as_it_should_be(dtype):
    logits = torch.tensor([0.999] + [0.001 / 50_000] * 50_000).log().to(dtype)
    tail = 1 - logits.double().softmax(0)[0]
    draws = 1 - 2 * tail * (torch.arange(200) + 0.5) / 200
    ids = categorical(logits.expand(200, -1), draws)
    assert (ids > 0).sum() == 100
    assert ids[:100].tolist() == pytest.approx(torch.arange(49_750, 0, -500).tolist(), abs=3)


def test_impossible_tokens_are_never_drawn():
    logits = torch.tensor([-torch.inf, 0, 0, -torch.inf]).expand(2, -1)
    assert categorical(logits, torch.tensor([0, 1 - 2**-53], dtype=torch.float64)).tolist() == [
        1,
        2,
    ]


def test_log_odds_separate_certainties():
    odds = log_odds(torch.tensor([[40.0, 0], [60.0, 0]]), torch.tensor([0, 0]))
    assert odds.tolist() == [40, 60]


def test_noise_follows_its_mixture():
    noise, t = Noise(5, mask_id=2, p_uniform=0.2), torch.tensor(0.5)
    noisy = noise.corrupt(
        torch.zeros(10_000, dtype=torch.long), t, (torch.arange(10_000) + 0.5) / 10_000
    )
    assert (noisy.bincount() / 10_000).tolist() == pytest.approx(
        [0.45, 0.05, 0.4, 0.05, 0.05], abs=1e-3
    )


def test_elbo_matches_the_authors(golden):
    logits = EXPECTED["logits"].flatten(0, 1).clone()
    logits[:, 257] = -torch.inf
    ids = (EXPECTED[name].flatten() for name in ("clean_ids", "input_ids"))
    ours = negative_elbo(logits, *ids, EXPECTED["t"].repeat_interleave(24), golden["gidd"].noise)
    torch.testing.assert_close(ours, EXPECTED["elbo"].flatten().float(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("row", range(4))
def test_the_sparse_step_draws_from_the_dense_posterior(row):
    backbone, draws = Scripted.saying(EXPECTED["logits"][row], like="gidd"), 6000
    start = state_of(backbone, [[]] * draws, EXPECTED["input_ids"][row].expand(draws, -1))
    tokens = reverse_step(
        backbone, start, float(EXPECTED["t"][row]), float(EXPECTED["s"][row])
    ).tokens
    counts = torch.stack([column.bincount(minlength=258) for column in tokens.T])
    expected = EXPECTED["posterior"][row] * draws
    assert (
        (counts - expected).abs() <= 5 * expected.sqrt() * (1 - expected / draws).sqrt() + 4
    ).all()
    moved = draws * 24 - counts.gather(1, EXPECTED["input_ids"][row, :, None]).sum()
    should = draws * 24 - expected.gather(1, EXPECTED["input_ids"][row, :, None]).sum()
    assert abs(moved - should) < 4 * should.sqrt()


@pytest.mark.parametrize("name", ["gidd", "llada"])
@pytest.mark.parametrize("steps", [1, 2, 50])
def test_ancestral_sampling_leaves_no_mask(golden, name, steps):
    state = denoised(Ancestral(steps=steps, length=20), golden[name], [[], [3, 4]])
    assert (state.tokens != golden[name].noise.mask_id).all()


def test_ancestral_sampling_pays_only_for_what_can_change():
    backbone = Scripted.saying(script(*[{5: 0}] * 4, vocabulary=258), like="gidd")
    state = denoised(Ancestral(steps=200, length=4), backbone, [[]] * 8)
    assert (state.tokens == 5).all()
    assert state.forwards.sum() == sum(backbone.batches) < 8 * 200 / 3
    assert backbone.head_rows < 8 * 200 * 4 / 10
