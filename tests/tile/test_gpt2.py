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
def test_a_small_model_matches_pytorch(example, monkeypatch, device, tolerance):
    weights = example("weights").random_weights(layers=2, width=192, vocabulary=700, context=70)
    ids = np.random.default_rng(0).integers(700, size=(2, 71))
    reference, tiles = example("reference").Reference(weights, "cpu"), example("tiles")
    wanted = reference(torch.tensor(ids[:, :70])).numpy()
    if device != "cpu":  # Only a larger model would get these: two tiles in a program, and several steps over the keys.
        monkeypatch.setattr(tiles, "FOR_ONE_WAVE", [tiles.Tile(64, (64, 32))])
        monkeypatch.setattr(tiles, "recall", lambda device: tiles.Tile(1, (64,)))
    model = example("model").GPT2(weights, device)
    np.testing.assert_allclose(model(ids[:, :70]), wanted, atol=tolerance)
    with pytest.raises(ValueError, match="token numbers below 700"):
        model(ids[:, :70] + 700)

    decoder, text = example("decoder").Decoder(model), ids[0].tolist()
    logits = [decoder.start(text[:68]).tolist(), *(decoder.append(token).tolist() for token in text[68:])]
    beyond_the_context = reference(torch.tensor(ids[:1, 1:]))[0, -1]
    np.testing.assert_allclose(logits, [*wanted[0, 67:], beyond_the_context], atol=tolerance)
    with pytest.raises(ValueError, match="token number below 700"):
        decoder.append(700)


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
    decoder, added = example("decoder").Decoder(ours), wanted[0, len(prompt) :].tolist()
    assert list(decoder.greedy(prompt, 6)) == added
    np.testing.assert_allclose(decoder.append(added[-1]), logits[0, -1], rtol=1e-5, atol=2e-4)
    np.testing.assert_allclose(ours(wanted.numpy()), logits, rtol=1e-5, atol=2e-4)
