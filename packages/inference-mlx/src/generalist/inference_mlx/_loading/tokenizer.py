"""A model's tokenizer, and the tokens that end its turn."""

from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, TokenizersBackend

from generalist.core import ConfigError
from generalist.core._internal import one_line
from generalist.inference_mlx._loading.files import ModelFiles

_ENDS_OF_TURN = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>")


def load_tokenizer(files: ModelFiles, folder: Path) -> Any:
    # tokenizer.json is complete in itself. A model's own class would only build it a second time.
    kind = TokenizersBackend if "tokenizer.json" in files.documents else AutoTokenizer
    try:
        return kind.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except Exception as error:  # the tokenizers library raises nothing narrower
        cause = one_line(str(error), 200).rstrip(".")
        raise ConfigError(
            f"Cannot read the tokenizer of {files.name}: {cause}. {files.remedy}"
        ) from error


def stop_ids(files: ModelFiles, tokenizer: Any) -> frozenset[int]:
    """Every id that any of the model's files calls an end, since they often disagree."""
    config = files.document("config.json")
    ids = [tokenizer.eos_token_id]
    for source in (config, config.get("text_config"), files.document("generation_config.json")):
        named = source.get("eos_token_id") if isinstance(source, dict) else None
        ids += named if isinstance(named, list) else [named]
    added = tokenizer.get_added_vocab()
    template = str(tokenizer.chat_template or "<|im_end|>")
    ids += [added.get(token) for token in _ENDS_OF_TURN if token in template]
    return frozenset(number for number in ids if isinstance(number, int))
