"""The GPT-2 example against PyTorch, and with the real weights against `transformers`."""

import importlib
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

EXAMPLE = Path(__file__).parent.parent.parent / "examples/gpt2"
CHECKPOINT = "openai-community/gpt2"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return importlib.import_module


@pytest.mark.parametrize(
    ("device", "tolerance"), [("cpu", 1e-5), ("sim", 4e-3), pytest.param("cuda", 4e-3, marks=pytest.mark.gpu)]
)
def test_a_small_model_matches_pytorch(example, device, tolerance):
    weights = example("model").random_weights(layers=1, width=256, vocabulary=300, context=128)
    ids = np.random.default_rng(0).integers(300, size=(2, 70))
    wanted = example("reference").Reference(weights, "cpu", torch.float32)(torch.tensor(ids))
    model = example("model").GPT2(weights, device)
    np.testing.assert_allclose(model(ids), wanted, atol=tolerance)
    with pytest.raises(ValueError, match="token numbers below 300"):
        model(ids + 300)


def test_real_weights_match_transformers(example, request):
    if not request.config.getoption("--no-skips"):
        pytest.skip("it downloads 550 MB, so it runs only with --no-skips")
    transformers = pytest.importorskip("transformers")
    weights, tokenizer = example("generate").load(CHECKPOINT)
    ours, theirs = example("model").GPT2(weights), transformers.GPT2LMHeadModel.from_pretrained(CHECKPOINT)
    prompt = tokenizer.encode("A compiler turns one program into another, and").ids
    with torch.no_grad():
        wanted = theirs.generate(torch.tensor([prompt]), max_new_tokens=6, do_sample=False)
        logits = theirs(wanted).logits
    assert list(example("generate").greedy(ours, prompt, 6)) == wanted[0, len(prompt) :].tolist()
    np.testing.assert_allclose(ours(wanted.numpy()), logits, rtol=1e-5, atol=2e-4)
