"""Plain names and examples for the labels of a tree. Both pages and the terminal read them from here.

In an example, [brackets] enclose the construction, or the supporting part of a relation.
"""

import re
from typing import NamedTuple

from data_pipeline.tree import NodeType

#: What the reports say once, before they call an EDU a passage.
PASSAGE = "A passage is an elementary discourse unit (EDU): a clause, or in some corpora a sentence."


class Term(NamedTuple):
    """A label in English. `str(term)` gives the name first and the code second: `adjective (JJ)`."""

    name: str
    code: str = ""
    example: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.code})" if self.code else self.name


#: The Penn Treebank's parts of speech, with those that the English Web Treebank adds.
_TAGS = {
    "$": ("currency sign", "[$]5"),
    "#": ("pound sign", "[£]5"),
    "``": ("opening quote", "[“]Stop”"),
    "''": ("closing quote", "“Stop[”]"),
    ",": ("comma", "first[,] second"),
    ".": ("end of a sentence", "Stop[!]"),
    ":": ("colon, semicolon or dash", "one thing[:] rain"),
    "-LRB-": ("opening bracket", "[(]see below)"),
    "-RRB-": ("closing bracket", "(see below[)]"),
    "ADD": ("web or email address", "see [example.org]"),
    "AFX": ("detached prefix", "[pre]- and post-war"),
    "CC": ("coordinating conjunction", "wind [and] rain"),
    "CD": ("number", "[three] days"),
    "DT": ("determiner", "[the] dam"),
    "EX": ("existential “there”", "[there] is no cure"),
    "FW": ("foreign word", "a [coup] [d'état]"),
    "GW": ("part of a split word", "[any] one"),
    "HYPH": ("hyphen", "well[-]known"),
    "IN": ("preposition or subordinator", "[in] town, [because] it rained"),
    "JJ": ("adjective", "a [deadly] virus"),
    "JJR": ("comparative adjective", "a [bigger] risk"),
    "JJS": ("superlative adjective", "the [worst] year"),
    "LS": ("list marker", "[1.] Wash your hands"),
    "MD": ("modal verb", "it [could] spread"),
    "NFP": ("decorative punctuation", "[***] Read this"),
    "NN": ("singular noun", "the [virus]"),
    "NNS": ("plural noun", "new [cases]"),
    "NNP": ("proper noun", "in [Italy]"),
    "NNPS": ("plural proper noun", "the [Alps]"),
    "PDT": ("predeterminer", "[all] the money"),
    "POS": ("possessive ending", "the city['s] mayor"),
    "PRP": ("personal pronoun", "[they] know"),
    "PRP$": ("possessive pronoun", "[your] health"),
    "RB": ("adverb", "it spread [quickly]"),
    "RBR": ("comparative adverb", "it spread [faster]"),
    "RBS": ("superlative adverb", "the [most] likely cause"),
    "RP": ("particle", "they shut it [down]"),
    "SYM": ("symbol or emoji", "2 [+] 2"),
    "TO": ("“to” before a verb", "they want [to] leave"),
    "UH": ("interjection", "[wow], look"),
    "VB": ("verb, base form", "[share] this"),
    "VBD": ("verb, past tense", "the dam [broke]"),
    "VBG": ("verb, -ing form", "prices are [rising]"),
    "VBN": ("verb, past participle", "it was [hidden]"),
    "VBP": ("verb, present tense", "they [know]"),
    "VBZ": ("verb, present with -s", "she [knows]"),
    "WDT": ("“which” or “that”", "a drug [that] works"),
    "WP": ("“who” or “what”", "[who] knew?"),
    "WP$": ("“whose”", "a man [whose] son fell ill"),
    "WRB": ("“how”, “when”, “where” or “why”", "[why] hide it?"),
}
_PHRASES = {
    "ADJP": ("adjective phrase", "it is [very hard to treat]"),
    "ADVP": ("adverb phrase", "it spread [much too fast]"),
    "CONJP": ("conjunction of several words", "nurses [as well as] doctors"),
    "EDITED": ("false start", "[we were,] we are ready"),
    "FRAG": ("fragment", "[Not a chance.]"),
    "INTJ": ("interjection phrase", "[oh no], not again"),
    "LST": ("marker of a list item", "[(a)] wash your hands"),
    "NAC": ("loose modifier", "the [Austin, Texas,] office"),
    "NML": ("compound modifier", "a [public health] crisis"),
    "NP": ("noun phrase", "[the old dam] broke"),
    "NX": ("core of a noun phrase", "the [red wine] and [white bread]"),
    "PP": ("prepositional phrase", "it broke [in the night]"),
    "PRN": ("aside", "the dam [(built in 1950)] broke"),
    "PRT": ("particle phrase", "they gave [up]"),
    "QP": ("quantity phrase", "[more than 500] people"),
    "RRC": ("shortened relative clause", "the people [still in hospital]"),
    "S": ("plain clause", "[The dam broke.]"),
    "SBAR": ("subordinate clause", "we left [because it rained]"),
    "SBARQ": ("open question", "[Why did they hide it?]"),
    "SINV": ("clause with the verb first", "[“It works,” said the doctor.]"),
    "SQ": ("yes-or-no question", "[Is it safe?]"),
    "UCP": ("pair of unlike phrases", "it is [cheap and in stock]"),
    "VP": ("verb phrase", "they [closed the road]"),
    "WHADJP": ("“how” with an adjective", "[how bad] is it?"),
    "WHADVP": ("“how”, “when” or “why” phrase", "[why] did it break?"),
    "WHNP": ("“who”, “what” or “which” phrase", "[which drug] works?"),
    "WHPP": ("preposition with “which”", "the town [in which] she lives"),
    "X": ("unclassified phrase", "[the more], the better"),
}
#: Each relation's name, then a main part (the nucleus) and a supporting part (the satellite).
#: These are GUM's classes of relations, and then those that only the RST Discourse Treebank has.
_RELATIONS = {
    "adversative": ("contrast or concession", "some stayed", "although others left"),
    "attribution": ("who said it", "prices will rise", "the minister said"),
    "causal": ("cause or result", "schools closed", "because it snowed"),
    "context": ("time or background", "the dam broke", "while the town slept"),
    "contingency": ("condition", "we will stay", "if it rains"),
    "elaboration": ("added detail", "they built a dam", "the largest in the region"),
    "evaluation": ("opinion", "nobody was told", "shameful as that is"),
    "explanation": ("evidence or reason", "the drug works", "as two trials show"),
    "joint": ("list or sequence", "shops closed", "and the streets emptied"),
    "mode": ("manner or means", "she got in", "by breaking a window"),
    "organization": ("heading or signpost", "the road is closed", "for your information"),
    "purpose": ("purpose", "she ran", "to catch the bus"),
    "restatement": ("restatement", "sales doubled", "to put it another way"),
    "same-unit": ("interrupted clause", "the dam (built in 1950)", "broke"),
    "topic": ("question and answer", "nobody knows", "why did it break?"),
    "comparison": ("comparison", "rents rose", "just as wages did"),
    "temporal": ("order in time", "they left", "after the dam broke"),
    "topic-change": ("change of topic", "that ends the news", "now for the weather"),
}
_SAME_RELATION = {
    "background": "context",
    "cause": "causal",
    "condition": "contingency",
    "contrast": "adversative",
    "enablement": "purpose",
    "manner-means": "mode",
    "summary": "restatement",
    "textual-organization": "organization",
}
_ORDERS = {
    "NS": ("after the main point", "{main}, [{support}]"),
    "SN": ("before the main point", "[{support}], {main}"),
    "NN": ("in equal parts", "{main} [{support}]"),
}


def term(kind: NodeType, label: str) -> Term:
    """The name, code and example of a node's label. A label that the glossary lacks is its own name."""
    if kind == NodeType.EDU:
        return Term("passage", "EDU", "[Schools closed] [because it snowed.]")
    if kind == NodeType.RELATION:
        return _relation(label)
    entries = _TAGS if kind == NodeType.TAG else _PHRASES
    # Treebanks add a function to a phrase's label, as in NP-SBJ.
    if entry := entries.get(label) or entries.get(label.partition("-")[0]):
        name, example = entry
        return Term(name, label, example)
    return Term(label)


def _relation(label: str) -> Term:
    if not (parts := re.fullmatch("(NS|SN|NN)-(.+)", label)):
        return Term(label)
    order, pattern = _ORDERS[parts[1]]
    relation = parts[2].lower()
    # A fine-grained relation, such as causal-result, starts with its class.
    for key in (relation, relation.partition("-")[0]):
        if entry := _RELATIONS.get(_SAME_RELATION.get(key, key)):
            name, main, support = entry
            return Term(f"{name}, {order}", label, pattern.format(main=main, support=support))
    return Term(f"{relation}, {order}", label)
