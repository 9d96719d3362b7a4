"""Tiny English models, saved by Stanza's own trainers. They know the sentences below and nothing else."""

import hashlib
import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

#: Each sentence's text, its tree, and each word's head and dependency.
SENTENCES = [
    (
        "Cases rose.",
        "(ROOT (S (NP-SBJ (NNS Cases)) (VP (VBD rose)) (. .)))",
        "2:nsubj 0:root 2:punct",
    ),
    (
        "We don't know.",
        "(ROOT (S (NP-SBJ (PRP We)) (VP (VBP do) (RB n't) (VP (VB know))) (. .)))",
        "4:nsubj 4:aux 4:advmod 0:root 4:punct",
    ),
    (
        "Schools tried to close.",
        "(ROOT (S (NP-SBJ (NNS Schools)) (VP (VBD tried) (S (VP (TO to) (VP (VB close))))) (. .)))",
        "2:nsubj 0:root 4:mark 2:xcomp 2:punct",
    ),
    (
        "We won't visit New York.",
        "(ROOT (S (NP-SBJ (PRP We)) (VP (MD will) (RB not) (VP (VB visit) (NP (NNP New_York)))) (. .)))",
        "4:nsubj 4:aux 4:advmod 0:root 4:obj 4:punct",
    ),
]
#: The first is spelled by its words and the second is not.
MULTI_WORD_TOKENS = {"don't": ["do", "n't"], "won't": ["will", "not"]}

_NO_DROPOUT = "--dropout 0 --word_dropout 0"
_SMALL_NETWORK = (
    f"{_NO_DROPOUT} --hidden_dim 16 --deep_biaff_hidden_dim 16 --word_emb_dim 8 --tag_emb_dim 8 "
    "--transformed_dim 8 --num_layers 1 --no_char --word_cutoff 0 --augment_nopunct 0 "
    "--optim adam --lr 0.03 --no_second_optim --max_steps 60 --eval_interval 60"
)


def build(folder: Path) -> Path:
    """Fill `folder` as `stanza.download` would, and return it."""
    import torch
    from stanza.models import lemmatizer, mwt_expander, parser, tagger, tokenizer
    from stanza.models.common.pretrain import Pretrain, PretrainedWordVocab

    names = ["tokenize", "mwt", "pos", "lemma", "depparse", "constituency"]
    files = {name: folder.absolute() / "en" / name / "tiny.pt" for name in [*names, "pretrain"]}
    words = sorted({word.lower() for _, tree, _ in SENTENCES for _, word in _tagged(tree)})
    vocabulary = PretrainedWordVocab(words)
    vectors = torch.randn(len(vocabulary), 8, generator=torch.Generator().manual_seed(0))
    Pretrain(vocab=vocabulary, emb=vectors).save(str(files["pretrain"]))

    def options(name: str, flags: str, **paths: Path) -> list[str]:
        files[name].parent.mkdir(exist_ok=True)
        paths |= {"save_dir": files[name].parent, "save_name": Path(files[name].name)}
        return [*f"--shorthand en_tiny --cpu {flags}".split(), *(f"--{k}={v}" for k, v in paths.items())]

    with TemporaryDirectory() as scratch:
        text, labels, expansions, treebank = (
            Path(scratch, name) for name in ("txt", "cuts", "json", "conllu")
        )
        # Every sentence comes first, last and after each other one.
        pairs = [(first, second) for first, *_ in SENTENCES for second, *_ in SENTENCES]
        text.write_text("\n\n".join(map(" ".join, pairs)))
        labels.write_text("\n\n".join("0".join(map(_cuts, pair)) for pair in pairs))
        expansions.write_text(json.dumps([[pair, 1] for pair in MULTI_WORD_TOKENS.items()]))
        treebank.write_text("".join(_conllu(*sentence) for sentence in SENTENCES))
        data = {"train_file": treebank, "eval_file": treebank}
        pretrain = {"wordvec_pretrain_file": files["pretrain"]}

        tokenizer.main(
            options(
                "tokenize",
                "--lang en --emb_dim 8 --hidden_dim 16 --batch_size 8 --steps 80 --lr0 0.03 "
                "--dropout 0 --unit_dropout 0 --feat_dropout 0",
                txt_file=text,
                label_file=labels,
                dev_txt_file=text,
                dev_label_file=labels,
                mwt_json_file=expansions,
            )
        )
        mwt_expander.main(options("mwt", "--lang en --dict_only", gold_file=treebank, **data))
        lemmatizer.main(options("lemma", "--dict_only", **data))
        tagger.main(options("pos", f"--lang en {_SMALL_NETWORK}", **data, **pretrain))
        parser.main(options("depparse", f"--lang en {_SMALL_NETWORK} --no_checkpoint", **data, **pretrain))
    flags = (
        "--lang en --hidden_size 16 --delta_embedding_dim 8 --num_lstm_layers 1 --no_multistage "
        "--word_dropout 0 --predict_dropout 0 --lstm_input_dropout 0 --optim adamw --learning_rate 0.02"
    )
    _train_constituency(options("constituency", flags, **pretrain), files["constituency"])

    english: dict[str, dict[str, dict[str, object]]] = {
        name: {"tiny": {"md5": hashlib.md5(file.read_bytes()).hexdigest()}} for name, file in files.items()
    }
    for name in ("pos", "depparse", "constituency"):
        english[name]["tiny"]["dependencies"] = [{"model": "pretrain", "package": "tiny"}]
    english["packages"] = {"default": dict.fromkeys(names, "tiny")}
    (folder / "resources.json").write_text(json.dumps({"url": "{lang}/{filename}", "en": english}))
    return folder


def _train_constituency(options: list[str], file: Path) -> None:
    """Stanza's own loop scores each epoch in Java, so this one drives its steps."""
    import torch
    from stanza.models import constituency_parser
    from stanza.models.common.foundation_cache import FoundationCache
    from stanza.models.constituency import parser_training as training
    from stanza.models.constituency.tree_reader import read_trees

    args, trees = constituency_parser.parse_args(options), read_trees("\n".join(s[1] for s in SENTENCES))
    torch.manual_seed(0)
    trainer, sequences, _, _ = training.build_trainer(args, trees, trees, [], FoundationCache(), None)
    targets = {transition: torch.tensor([place]) for place, transition in enumerate(trainer.transitions)}
    batch, loss = training.compose_train_data(trees, sequences), torch.nn.CrossEntropyLoss(reduction="sum")
    for step in range(40):
        training.train_model_one_batch(0, step, trainer.model, batch, targets, lambda x: x, loss, None, args)
        trainer.optimizer.step()
        trainer.optimizer.zero_grad()
    trainer.save(str(file), save_optimizer=False)


def _tagged(tree: str) -> list[tuple[str, str]]:
    return [(tag, word.replace("_", " ")) for tag, word in re.findall(r"\(([^ ()]+) ([^ ()]+)\)", tree)]


def _tokens(text: str) -> list[str]:
    """Each with the space before it."""
    return re.findall(r" ?(?:New York|[\w']+|\.)", text)


def _cuts(text: str) -> str:
    """The tokenizer's label for each character: 1 ends a token, 2 a sentence and 3 a multi-word token."""
    ends = {".": "2"} | dict.fromkeys(MULTI_WORD_TOKENS, "3")
    return "".join(ends.get(token.strip(), "1").rjust(len(token), "0") for token in _tokens(text))


def _conllu(text: str, tree: str, arcs: str) -> str:
    rows, analyses = [], enumerate(zip(_tagged(tree), arcs.split(), strict=True), 1)
    for token in map(str.strip, _tokens(text)):
        words = [next(analyses) for _ in MULTI_WORD_TOKENS.get(token, [token])]
        if len(words) > 1:
            rows.append([f"{words[0][0]}-{words[-1][0]}", token, *"_" * 8])
        for number, ((tag, word), arc) in words:
            rows.append([str(number), word, word.lower(), "X", tag, "_", *arc.split(":"), "_", "_"])
    return "".join("\t".join(row) + "\n" for row in rows) + "\n"
