"""Top-k sampling from distilgpt2, with the model and ptokit.torch.topk in one compiled graph.

pip install '.[examples]'
python examples/decode_gpt2.py ["A prompt"] [--tokens 20] [-k 50] [--backend inductor]
"""

import argparse
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import ptokit.torch


def next_token(model, topk, k, tokens, last, draw):
    """One of the k likeliest tokens to follow position `last`. `draw` is uniform from 0 to 1."""
    logits = model(tokens, use_cache=False, logits_to_keep=last).logits[0, 0]
    best = topk(logits, k)
    choice = (best.values.softmax(-1).cumsum(-1) < draw).sum(-1, keepdim=True).clamp(max=k - 1)
    return best.indices.gather(0, choice)


def decode(step, model, topk, k, prompt, draws):
    """The tokens have their final length from the start, so that one graph serves every step."""
    tokens = torch.nn.functional.pad(prompt, (0, len(draws)))
    for position, draw in enumerate(draws, prompt.shape[1]):
        tokens[:, position] = step(model, topk, k, tokens, torch.tensor([position - 1]), draw)
    return tokens[0]


@torch.no_grad()
def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The quickest way to find the best of many is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--tokens", type=int, default=20, help="how many tokens to add")
    parser.add_argument("-k", type=int, default=50, help="how many of the likeliest tokens to sample from")
    parser.add_argument("--backend", default="inductor", help="torch.compile's; inductor needs a C++ compiler")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.k < 1 or options.tokens < 1 or not options.prompt:
        parser.error("the prompt must not be empty, and -k and --tokens must be at least 1")

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model).eval()
    prompt = tokenizer(options.prompt, return_tensors="pt").input_ids
    draws = torch.rand(options.tokens, generator=torch.Generator().manual_seed(options.seed))

    start = time.perf_counter()
    compiled = torch.compile(next_token, fullgraph=True, backend=options.backend)
    ours = decode(compiled, model, ptokit.torch.topk, options.k, prompt, draws)
    print(tokenizer.decode(ours))
    print(f"{options.tokens} tokens in {time.perf_counter() - start:.1f} s, with compiling")

    torch.testing.assert_close(ours, decode(next_token, model, torch.topk, options.k, prompt, draws))
    print("torch.topk, without compiling, gives the same tokens")


if __name__ == "__main__":
    main()
