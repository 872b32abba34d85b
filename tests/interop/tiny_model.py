"""Usage: tiny_model.py [--long | --window] OUT.gguf [TOKENIZER.json]

Writes a llama model with random weights, which llama.cpp and Ollama both load. It never stops by
itself, so a request's token limit is its exact output length. By default it has a token for each
byte, and emits only a-z and space. With SmolLM2's tokenizer, bytes and tokens are in their usual
proportion, and it emits a few common words. With --long it has room for a coding agent's prompts,
and is smaller still, so that they are computed in about a second. With --window it is a Gemma 3,
most of whose layers attend only to a sliding window.
"""

import json
import string
import sys
from pathlib import Path

import gguf
import numpy as np

WIDTH, FEED_FORWARD, LAYERS, HEADS, CONTEXT = 128, 384, 4, 4, 8192
WINDOW = None
WORDS = "the file looks fine and tests pass now we can ship this change after one more read of code"
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def add_shape(writer):
    writer.add_name("tiny")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(WIDTH // HEADS)
    if WINDOW:
        writer.add_sliding_window(WINDOW)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)


def add_byte_tokenizer(writer):
    """This and the next return all the tokens, and those that the model is to emit."""
    kind, space = gguf.TokenType, "\u2581"
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), space]
    writer.add_tokenizer_model("llama")
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([kind.UNKNOWN, *[kind.CONTROL] * 2, *[kind.BYTE] * 256, kind.NORMAL])
    writer.add_add_bos_token(True)
    writer.add_add_space_prefix(False)
    return tokens, {space, *(f"<0x{ord(letter):02X}>" for letter in string.ascii_lowercase)}


def add_real_tokenizer(writer, path):
    kind, tokenizer = gguf.TokenType, json.loads(Path(path).read_text())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_types([kind.CONTROL if token in special else kind.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)
    return tokens, {f"\u0120{word}" for word in WORDS.split()}


def add_vocabulary(writer, tokens):
    writer.add_vocab_size(len(tokens))
    writer.add_token_list(tokens)
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_chat_template(CHAT_TEMPLATE)


def add_weights(writer, tokens, emitted):
    generator = np.random.default_rng(1)
    ones = np.ones(WIDTH, np.float32)

    def random(rows, columns=WIDTH, scale=0.05):
        return (generator.standard_normal((rows, columns)) * scale).astype(np.float32)

    # No layer writes to dimension 0, so it stays positive and biases against unwanted tokens.
    embedding, head = random(len(tokens), scale=1), random(len(tokens), scale=0.1)
    embedding[:, 0] = 8
    head[:, 0] = [0 if token in emitted else -20 for token in tokens]
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output_norm.weight", ones)
    writer.add_tensor("output.weight", head)

    for layer in range(LAYERS):
        attention_output, down = random(WIDTH), random(WIDTH, FEED_FORWARD)
        attention_output[0] = down[0] = 0
        tensors = {
            "attn_norm": ones,
            "attn_q": random(WIDTH),
            "attn_k": random(WIDTH),
            "attn_v": random(WIDTH),
            "attn_output": attention_output,
            "ffn_norm": ones,
            "ffn_gate": random(FEED_FORWARD),
            "ffn_up": random(FEED_FORWARD),
            "ffn_down": down,
        }
        if WINDOW:
            tensors |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], ones[: WIDTH // HEADS])
            tensors |= dict.fromkeys(["post_attention_norm", "post_ffw_norm"], ones)
        for name, tensor in tensors.items():
            writer.add_tensor(f"blk.{layer}.{name}.weight", tensor)


def main(path, tokenizer=None):
    writer = gguf.GGUFWriter(path, "gemma3" if WINDOW else "llama")
    add_shape(writer)
    if tokenizer:
        tokens, emitted = add_real_tokenizer(writer, tokenizer)
    else:
        tokens, emitted = add_byte_tokenizer(writer)
    add_vocabulary(writer, tokens)
    add_weights(writer, tokens, emitted)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    arguments = [argument for argument in sys.argv[1:] if argument not in ("--long", "--window")]
    if len(arguments) not in (1, 2):
        sys.exit(__doc__)
    if "--long" in sys.argv:
        WIDTH, FEED_FORWARD, LAYERS, HEADS, CONTEXT = 64, 64, 1, 1, 32768
    if "--window" in sys.argv:
        WINDOW, LAYERS = 128, 6  # every sixth layer attends to everything
    main(*arguments)
