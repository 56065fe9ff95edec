# GPT-2 under the keys of Hugging Face's files, at the size of distilgpt2, with LoRA on its attention.
#   run-n gpt2.yaml -n 100 --restore model.safetensors --init-missing --save lora.h5 --save-only '*/lora/?'
# Give it your tokenizer's ids with --feed tokens=@ids.npy; the bytes of the stories only stand in for them.
# As a model of any ids: export CHECKPOINT --set ops.ids=prompt --fetch logits --save model.onnx.
define:
  Linear(x, units, rank=0):
    variables:
      weight: {key: .weight, shape: ["Shape(x)[-1]", units], init: {normal: 0.02}}
      bias: {key: .bias, shape: [units]}
    returns: (nn.LoRA(x, weight, rank, key='lora') if rank else x @ weight) + bias
  Norm(x):
    variables:
      weight: {key: .weight, shape: [width], init: ones}
      bias: {key: .bias, shape: [width]}
    returns: LayerNorm(x, weight, bias, 1e-5)
  Block(x):
    ops:
      mixed: Linear(Norm(x, key='.ln_1'), 3 * width, rank, key='.attn.c_attn')
      qkv: Transpose(Reshape(mixed, [Shape(x)[0], Shape(x)[1], 3, heads, width // heads]), [2, 0, 3, 1, 4])
      seen: Transpose(Attention(qkv[0], qkv[1], qkv[2], causal=true), [0, 2, 1, 3])
      h: x + Linear(Reshape(seen, Shape(x)), width, key='.attn.c_proj')
      wide: Gelu(Linear(Norm(h, key='.ln_2'), 4 * width, key='.mlp.c_fc'), approximate=true)
    returns: h + Linear(wide, width, key='.mlp.c_proj')
variables:
  wte: {key: transformer.wte.weight, shape: [words, width], init: {normal: 0.02}}
  wpe: {key: transformer.wpe.weight, shape: [places, width], init: {normal: 0.02}}
feeds:
  tokens: {file: stories.txt, format: bytes}
  prompt: {shape: [null, null], dtype: int64} # Only for scoring.
  words: 50257
  places: 1024
  width: 768
  heads: 12
  layers: 6
  rank: 8
  context: 64
  windows: 2 # In a batch.
  lr: 1e-3
ops:
  # Windows follow one another through the tokens, and start again at the end.
  starts: ((step - 1 if training else 0) * windows + Range(0, windows)) * context % (Size(tokens) - context)
  window: tokens[starts[:, null] + Range(0, context + 1)]
  ids: window[:, :-1]
  body: Block(wte[ids] + wpe[:Shape(ids)[1]], repeat=layers, key='transformer.h.{i}')
  logits: Norm(body, key='transformer.ln_f') @ Transpose(wte)
  loss: CrossEntropy(logits, window[:, 1:])
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: lr, var_list: ["*/lora/*"]}
outputs: [loss]
