import pytest
import torch
from transformers import TopPLogitsWarper

from misstep.models.engine.generator import sample


@pytest.mark.parametrize("top_p", [0.0, 0.3, 0.9, 0.999, 1.0])
@pytest.mark.parametrize("temperature", [0.5, 2.0])
def test_even_chances_give_each_token_its_share(temperature, top_p):
    draws = 1000
    logits = 2 * torch.randn(1, 1500, generator=torch.Generator().manual_seed(0))
    shares = TopPLogitsWarper(top_p)(None, logits / temperature).softmax(-1)[0]
    tokens = sample(
        logits.expand(draws, -1), (torch.arange(draws) + 0.5) / draws, temperature, top_p
    )
    assert (tokens.bincount(minlength=1500) - draws * shares).abs().max() < 1.01
    assert shares[tokens].min() > 0


@pytest.mark.parametrize("top_p", [0.9999999, 1.0])
def test_the_extreme_chances_never_choose_an_impossible_token(top_p):
    logits = torch.tensor([[-torch.inf, 1.0, 0.0, -torch.inf]] * 2)
    assert sample(logits, torch.tensor([0.0, 1.0]), 1.0, top_p).tolist() == [1, 2]


def test_a_tiny_temperature_is_greedy():
    assert sample(torch.tensor([[1.0, 3.0, 2.0]]), torch.tensor([0.99]), 1e-60, 1.0).item() == 1
