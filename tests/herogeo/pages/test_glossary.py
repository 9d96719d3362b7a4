import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open

import data_pipeline.parser
from data_pipeline.tree import NodeType
from herogeo.pages.glossary import Term, term


def labels_of(network):
    with safe_open(
        Path(data_pipeline.parser.__file__).parent / f"weights/{network}.safetensors", "np"
    ) as file:
        return json.loads(file.metadata()["labels"])


def test_every_label_of_the_parser_has_a_name_of_its_own_and_an_example():
    tags, chains, _ = labels_of("syntax")
    phrases = {label for chain in chains for label in chain.split("+")}
    kinds = {NodeType.TAG: tags, NodeType.PHRASE: phrases, NodeType.RELATION: labels_of("discourse")}
    terms = {(kind, label): term(kind, label) for kind, labels in kinds.items() for label in labels}
    assert len({entry.name for entry in terms.values()}) == len(terms) > 90
    for (_, label), entry in terms.items():
        assert entry.code == label and entry.example.count("[") == entry.example.count("]") > 0


def test_labels_of_other_treebanks_are_understood():
    assert str(term(NodeType.PHRASE, "NP-SBJ")) == "noun phrase (NP-SBJ)"
    assert term(NodeType.RELATION, "SN-Condition").example == "[if it rains], we will stay"
    assert term(NodeType.RELATION, "NS-causal-result").name == "cause or result, after the main point"
    assert term(NodeType.RELATION, "NN-Topic-Change").name == "change of topic, in equal parts"
    assert term(NodeType.TAG, "NOUN") == Term("NOUN")


@given(
    st.sampled_from([NodeType.TAG, NodeType.PHRASE, NodeType.RELATION]),
    st.sampled_from(["", "NS-"]),
    st.text("NSP-$\n é"),
)
def test_any_label_is_still_shown(kind, prefix, rest):
    assert prefix + rest in str(term(kind, prefix + rest))
