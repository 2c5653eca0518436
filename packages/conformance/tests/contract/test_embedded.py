"""The behaviours that need no script, on the embedded provider with a tiny random model."""

import json
from contextlib import aclosing

import pytest

from generalist.conformance import Call, Reply
from generalist.core import ContextOverflow, Request, TextDelta, UserMessage
from generalist.inference_mlx import EmbeddedProvider

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)
CONFIG = {
    "model_type": "llama",
    "vocab_size": 258,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": False,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A Llama with a token for each byte, whose head lets it say nothing but letters."""
    import mlx.core as mx
    from mlx_lm.models import llama
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    folder = tmp_path_factory.mktemp("model")
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))

    mx.disable_compile()
    mx.random.seed(0)
    model = llama.Model(llama.ModelArgs.from_dict(CONFIG))
    letters = [100 * ("a" <= byte <= "z") for byte in alphabet]
    model.lm_head.weight *= mx.array([*letters, 0, 0])[:, None]
    model.save_weights(str(folder / "model.safetensors"))
    special = {"tokenizer_class": "TokenizersBackend", "eos_token": "<|im_end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(special | {"chat_template": CHATML}))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


@pytest.fixture
async def embedded(folder):
    async with aclosing(EmbeddedProvider(str(folder))) as provider:
        yield provider


async def ask(provider, *messages, **options):
    request = Request("", messages or (UserMessage("Hi"),), max_tokens=6, **options)
    return [item async for item in provider.stream(request)]


async def test_text_length_stop_and_usage(embedded):
    *items, reply = await ask(embedded)
    assert "".join(item.text for item in items if isinstance(item, TextDelta)) == reply.text
    assert (len(reply.text), reply.stop, reply.usage.output_tokens) == (6, "length", 6)


async def test_cancelling_closes_the_request(embedded):
    async with aclosing(embedded.stream(Request("", (UserMessage("Hi"),)))) as stream:
        while not isinstance(await anext(stream), TextDelta):
            pass
    assert (await ask(embedded))[-1].usage.output_tokens == 6


async def test_overflow(embedded):
    with pytest.raises(ContextOverflow):
        await ask(embedded, UserMessage("word " * 1000))


async def test_a_lone_surrogate_breaks_no_request(embedded):
    assert (await ask(embedded, UserMessage("Half: \udc80")))[-1].text


async def test_each_request_extends_the_last(embedded):
    prompt = UserMessage("word " * 100)
    first = (await ask(embedded, prompt))[-1]
    second = (await ask(embedded, prompt, first, UserMessage("More")))[-1]
    assert second.usage.cache_read_tokens >= len(prompt.text)


async def test_an_image_becomes_a_note(embedded, picture):
    plain = (await ask(embedded))[-1]
    noted = (await ask(embedded, UserMessage("Hi", images=(picture(),))))[-1]
    assert noted.usage.input_tokens > plain.usage.input_tokens


async def test_an_effort_does_no_harm(embedded):
    assert (await ask(embedded, effort="high"))[-1].text


async def test_hand_off(link, embedded):
    model = link(Reply(calls=[Call("double", {"number": 1})], reasoning="Hm."), "Two", "Back")
    agent = model.agent(max_tokens=16)
    await agent.run("Double 1")
    agent.provider = embedded
    said = (await agent.run("Say something")).answer
    agent.provider = model.provider

    assert (await agent.run("Hello again")).answer == "Back"
    # Each reply is cut at 16 tokens, and the turn ends at the fourth cut.
    assert (len(said), model.server.rejections) == (64, [])
    for start in range(0, len(said), 16):
        assert said[start : start + 16].encode() in model.server.requests[-1].raw
