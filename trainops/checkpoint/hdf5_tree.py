"""The names in an HDF5 file, held in memory so that they can be rearranged before a save.

Several names can lead to one node. That is how a file ties weights, and edits keep the tie where they can.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import h5py
from h5py import h5l, h5o

from trainops.base.hdf5 import H5PY_ERRORS, links
from trainops.base.keys import VALUE
from trainops.errors import InputError

# Groups that link to each other twice over would give a tiny file any number of names.
_MOST_REPEATED_NAMES = 100_000


class Name(NamedTuple):
    """A link in a file, and the object that it leads to."""

    path: str
    soft_target: str | None
    address: int | None
    is_group: bool
    attribute_count: int


@dataclass(eq=False)
class Node:
    """A dataset, a group or a named type."""

    is_group: bool
    # The path, in the file that was read, of the object whose attributes (and data) this one takes.
    source: str | None = None
    members: dict[str, "Link"] = field(default_factory=dict)
    # The key of the new data that replaces the source's.
    new_key: str | None = None
    has_other_names: bool = False


class Link(NamedTuple):
    node: Node | None  # None where a soft link leads nowhere.
    soft_target: str | None = None


def encoded(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def decoded(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def read_names(file: h5py.File) -> list[Name]:
    """The root, then each hard link after its parent, then the soft links."""
    hard, soft = [_name(file, "/", None)], []
    for link, link_type in links(file):
        if link_type == h5l.TYPE_HARD:
            hard.append(_name(file, f"/{decoded(link)}", None))
        else:
            soft.append(_name(file, f"/{decoded(link)}", decoded(file.id.links.get_val(link))))
    return hard + soft


def _name(file: h5py.File, path: str, soft_target: str | None) -> Name:
    try:
        info = h5o.get_info(file.id, encoded(path))
    except H5PY_ERRORS:
        if soft_target is None:
            raise
        return Name(path, soft_target, None, False, 0)  # It dangles, or goes round in a circle.
    return Name(path, soft_target, info.addr, info.type == h5o.TYPE_GROUP, info.num_attrs)


def build_tree(names: Sequence[Name]) -> Node:
    root = Node(is_group=True, source="/")
    by_address, by_path = {names[0].address: root}, {"": root}
    for name in names[1:]:
        if node := by_address.get(name.address):
            node.has_other_names = True
        elif name.address is not None:
            node = by_address[name.address] = by_path[name.path] = Node(name.is_group, source=name.path)
        parent, _, member = name.path.rpartition("/")
        by_path[parent].members[member] = Link(node, name.soft_target)
    return root


def leaves(root: Node, filename: os.PathLike[str]) -> Iterator[tuple[str, Link]]:
    """Every key that leads to something other than a group."""
    pending = [("", root, frozenset([root]))]
    seen: set[Node] = set()
    repeated = 0
    while pending:
        prefix, group, ancestors = pending.pop()
        repeated += len(group.members) if group in seen else 0
        if repeated > _MOST_REPEATED_NAMES:
            raise InputError(f"{filename}: links between groups repeat over {_MOST_REPEATED_NAMES:,} names")
        seen.add(group)
        for name, link in group.members.items():
            if link.node is None or not link.node.is_group:
                yield (prefix[:-1] if prefix and name == VALUE else prefix + name), link
            elif link.node not in ancestors:
                pending.append((f"{prefix}{name}/", link.node, ancestors | {link.node}))


def assign(root: Node, key: str, same_data: Callable[[str, str], bool]) -> None:
    """Give `key` new data. Its other names follow, unless one has been given different data."""
    groups, name = _locate(root, key)
    node = groups[-1].members.get(name, Link(None)).node
    if node and (node.new_key is None or same_data(node.new_key, key)):
        node.new_key = key
    else:
        groups, name = _locate(root, key, untie=True)
        groups[-1].members[name] = Link(Node(False, node.source if node else None, new_key=key))


def tie(root: Node, key: str, first: str) -> None:
    """Make `key` another name of `first`."""
    groups, name = _locate(root, first)
    link = groups[-1].members[name]
    groups, name = _locate(root, key)
    groups[-1].members[name] = link


def move(root: Node, moved: Mapping[str, str | None]) -> None:
    """Rename keys, all at once, and remove those that map to None."""
    places = {old: _locate(root, old, untie=True) for old in moved}
    links = {old: groups[-1].members.pop(name) for old, (groups, name) in places.items()}
    for old, (groups, _) in places.items():
        for parent, name, group in reversed(list(zip(groups, old.split("/"), groups[1:], strict=False))):
            if not group.members:
                parent.members.pop(name, None)
            elif list(group.members) == [VALUE]:
                parent.members[name] = group.members[VALUE]
    for old, new in moved.items():
        if new is not None:
            groups, name = _locate(root, new, untie=True)
            groups[-1].members[name] = links[old]
            # Where a whole group has moved, its attributes go with it.
            for group, former in zip(groups[:0:-1], places[old][0][:0:-1], strict=False):
                if group.source is None and not former.members:
                    group.source = former.source


def _locate(root: Node, key: str, *, untie: bool = False) -> tuple[list[Node], str]:
    """The groups from the root down to where `key` belongs, made as needed, and its name in the last.

    With `untie`, no other path leads through those groups.
    """
    *parents, name = key.split("/")
    groups = [root]
    for parent in parents:
        groups.append(_enter(groups[-1], parent, untie))
    while (node := groups[-1].members.get(name, Link(None)).node) and node.is_group:
        groups.append(_enter(groups[-1], name, untie))
        name = VALUE
    return groups, name


def _enter(parent: Node, name: str, untie: bool) -> Node:
    link = parent.members.get(name, Link(None))
    if link.node is None:
        group = Node(is_group=True)
    elif not link.node.is_group:
        group = Node(is_group=True, members={VALUE: link})
    elif untie and link.node.has_other_names:
        group = Node(is_group=True, source=link.node.source, members=dict(link.node.members))
        for member, _ in group.members.values():
            if member:
                member.has_other_names = True
    else:
        return link.node
    parent.members[name] = Link(group)
    return group
