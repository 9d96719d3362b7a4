"""RST trees in the `.rs3` format of RSTTool and rstWeb."""

import re
from collections import defaultdict
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from data_pipeline.errors import InputError
from data_pipeline.formats.rst import Part, Unit, binarised, drafted, outline
from data_pipeline.parser.draft import Draft
from data_pipeline.tree import Tree


def write_rs3(tree: Tree) -> str:
    """The discourse tree and its words. A segment's `ends` attribute marks a sentence or paragraph."""
    units, nodes = outline(tree)
    segments = [Element("segment", id=str(number)) for number in range(1, len(units) + 1)]
    for segment, unit in zip(segments, units, strict=True):
        segment.text = unit.text
        if unit.ends_sentence:
            segment.set("ends", "paragraph" if unit.ends_paragraph else "sentence")
    groups: list[Element] = []
    elements: list[Element] = []
    relations = set()

    def group(kind: str, members: list[Element], relation: str) -> Element:
        groups.append(Element("group", id=str(len(segments) + len(groups) + 1), type=kind))
        for member in members:
            member.attrib.update(parent=groups[-1].attrib["id"], relname=relation)
        return groups[-1]

    for part, children in nodes:
        nuclei = [elements[child] for child in children if nodes[child].part.nucleus]
        if len(nuclei) > 1:
            relations.add((nodes[children[0]].part.relation, "multinuc"))
            elements.append(group("multinuc", nuclei, nodes[children[0]].part.relation))
        elif children:
            (satellite,) = (child for child in children if not nodes[child].part.nucleus)
            # On a multinuclear group itself, a satellite could be mistaken for one more nucleus.
            target = group("span", nuclei, "span") if nuclei[0].get("type") == "multinuc" else nuclei[0]
            relations.add((name := nodes[satellite].part.relation, "rst"))
            elements[satellite].attrib.update(parent=target.attrib["id"], relname=name)
            elements.append(group("span", [target], "span"))
        else:
            elements.append(segments[part.start])
    root = Element("rst")
    SubElement(SubElement(root, "header"), "relations").extend(
        Element("rel", name=name, type=kind) for name, kind in sorted(relations)
    )
    SubElement(root, "body").extend(segments + groups)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


def read_rs3(text: str, at_spaces: bool = False) -> Draft:
    """A file's words, EDUs and discourse tree. Parts that were left unattached are joined as `NN-joint`."""
    try:
        root = ElementTree.fromstring(re.sub(r"^\s*<\?xml.*?\?>", "", text))
    except ElementTree.ParseError as error:
        raise InputError(f"not well-formed XML ({error}).") from error
    multinuclear = {rel.get("name") for rel in root.iter("rel") if rel.get("type") == "multinuc"}
    segments = {segment: place for place, segment in enumerate(root.iter("segment"))}
    if any(segment.find(".//segment") is not None for segment in segments):
        raise InputError("a <segment> stands inside another. Close each one, and link them by `parent`.")
    elements = [*segments, *root.iter("group")]
    children: dict[str | None, list[Element]] = defaultdict(list)
    for element in elements:
        children[element.get("parent") or None].append(element)
    tops = children.pop(None, [])
    order = list(tops)
    for element in order:  # grows as it goes, so that parents come before children
        order += children.pop(element.get("id"), [])
    if children:
        raise InputError(f"the parent {next(iter(children))} is missing, or is its own ancestor.")

    relations: list[tuple[int, int, str]] = []
    below: dict[str | None, list[Part]] = defaultdict(list)
    kinds = {element.get("id"): element.get("type") for element in elements}

    def joined(parts: list[Part]) -> Part:
        parts = sorted(parts)
        relations.extend(binarised(parts))
        return Part(parts[0].start, parts[-1].end)

    for element in reversed(order):
        parent, name = element.get("parent") or None, element.get("relname", "")
        parts = below.pop(element.get("id", ""), [])
        core = [part for part in parts if part.nucleus]
        if element in segments:
            core.append(Part(segments[element], segments[element] + 1))
        if core:
            whole = joined([joined(core), *(part for part in parts if not part.nucleus)])
            one_of_several = name in multinuclear and kinds.get(parent) == "multinuc"
            nucleus = parent is None or name == "span" or one_of_several
            below[parent].append(whole._replace(nucleus=nucleus, relation=name if parent else "joint"))
        elif parts:
            raise InputError(f"the group {element.get('id')} has a satellite but no nucleus.")
    if below[None]:
        joined(below[None])
    units = [
        Unit("".join(segment.itertext()), "ends" in segment.attrib, segment.get("ends") == "paragraph")
        for segment in segments
    ]
    return drafted(units, relations, at_spaces)
