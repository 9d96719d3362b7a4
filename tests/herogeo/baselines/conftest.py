import string

import pytest
import torch


@pytest.fixture(scope="session")
def tiny_transformer(tmp_path_factory):
    """A random RoBERTa of letters with 300 positions, in a folder as the hub lays it out."""
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models

    folder = tmp_path_factory.mktemp("transformer")
    vocabulary = {token: number for number, token in enumerate(["<unk>", "<pad>", *string.printable])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(
        folder
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 16}
    config = transformers.RobertaConfig(vocab_size=len(vocabulary), max_position_embeddings=300, **sizes)
    config.attention_probs_dropout_prob = 0
    torch.manual_seed(0)
    transformers.RobertaModel(config).save_pretrained(folder)
    return str(folder)
